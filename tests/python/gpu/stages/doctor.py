"""Runs `hearsay doctor`, and fails if any group of kernels fell back to its reference implementation."""

import json

from tests.python.gpu.context import Context, rounded


def run(context: Context) -> None:
    done = context.run("doctor", "--json")
    context.require(done.returncode == 0, done.stderr.strip())
    if not done.stdout:
        return
    report = json.loads(done.stdout)
    (device,) = (device for device in report["devices"] if device["name"] == context.device)
    context.record("hardware", device["hardware"])
    context.record("backend", report["backend"])
    context.record("seconds", {check["kernels"]: rounded(check["seconds"]) for check in device["checks"]})
    for check in device["checks"]:
        context.require(check["failure"] is None, f"{check['kernels']}: {check['failure']}")
    context.require_all_kernels(report["backend"])
