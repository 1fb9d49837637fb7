"""Runs the stages in turn, each in its own process and under its own time-out, and writes each one's JSON."""

import argparse
import contextlib
import importlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.python.binary import Json
from tests.python.gpu.context import Context

# The time-outs are in seconds, and are estimates for an H100.
TIMEOUTS = {
    "doctor": 50,
    "sanitizer": 60,
    "accuracy": 140,
    "study": 80,
    "drift": 70,
    "speed": 140,
    "families": 140,
    "planted": 35,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="check", description="Checks hearsay on a GPU.")
    parser.add_argument("stages", nargs="*", metavar="STAGE", help=f"any of {', '.join(TIMEOUTS)} (default: all)")
    parser.add_argument("--device", default="cuda:0", help="cuda:N or metal, or cpu with --rehearse (default: cuda:0)")
    parser.add_argument("--rehearse", action="store_true", help="use toy models, and keep PyTorch on the CPU")
    parser.add_argument("--out", type=Path, default=Path("gpu-check"), help="the folder for each stage's JSON")
    parser.add_argument("--time-factor", type=float, default=1.0, help="multiply the time-outs by this factor")
    parser.add_argument("--profile", action="store_true", help="add each kernel's time to the timed stages")
    parser.add_argument("--files", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--work", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    for stage in options.stages:
        if stage not in TIMEOUTS:
            parser.error(f"there is no stage `{stage}`")
    if options.device == "cpu" and not options.rehearse:
        parser.error("--device cpu needs --rehearse")
    return options


def supervise(stage: str, options: argparse.Namespace, work: Path) -> Json:
    """Runs one stage in a child process, and returns its outcome."""
    command = [sys.executable, "-m", "tests.python.gpu.runner", stage, "--device", options.device]
    command += ["--files", str(options.files), "--work", str(work), *["--profile"] * options.profile]
    command += ["--rehearse"] * options.rehearse
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HEARSAY_CACHE": str(work / "cache")}
    timeout = TIMEOUTS[stage] * options.time_factor
    started = time.monotonic()
    with subprocess.Popen(command, env=environment, start_new_session=True) as process:
        try:
            status = process.wait(timeout)
            failures = [f"it ended with status {status}"] if status else []
        except subprocess.TimeoutExpired:
            failures = [f"it did not end in {timeout:.0f} s"]
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    saved = work / f"{stage}.json"
    result = json.loads(saved.read_text()) if saved.exists() else {"failures": [], "figures": {}}
    failures += result["failures"]
    outcome = "failed" if failures else "not run" if "not_run" in result["figures"] else "passed"
    seconds = round(time.monotonic() - started, 1)
    return {"stage": stage, "outcome": outcome, "seconds": seconds, "failures": failures, "figures": result["figures"]}


def main() -> int:
    options = parse_arguments()
    # `supervise` passes --work to the child process that runs a single stage.
    if options.work:
        (stage,) = options.stages
        result = options.work / f"{stage}.json"
        context = Context(options.files, options.work, result, options.device, options.rehearse, options.profile)
        importlib.import_module(f"tests.python.gpu.stages.{stage}").run(context)
        return 0
    options.out.mkdir(parents=True, exist_ok=True)
    results: list[Json] = []
    with tempfile.TemporaryDirectory(prefix="hearsay-check-") as work:
        for stage in options.stages or TIMEOUTS:
            print(f"== {stage}", flush=True)
            # After a fallback the later stages would only measure the slower kernels. The sanitizer may say why.
            if stage != "sanitizer" and any(result["failures"] for result in results if result["stage"] == "doctor"):
                figures = {"not_run": "the doctor stage failed"}
                results.append({"stage": stage, "outcome": "not run", "seconds": 0, "failures": [], "figures": figures})
            else:
                results.append(supervise(stage, options, Path(work)))
            (options.out / f"{stage}.json").write_text(json.dumps(results[-1], indent=2) + "\n")
    print()
    for result in results:
        print(f"{result['stage']:10} {result['outcome']:8} {result['seconds']:6.1f} s  {'; '.join(result['failures'])}")
    return int(any(result["failures"] for result in results))


if __name__ == "__main__":
    sys.exit(main())
