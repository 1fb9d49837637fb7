"""Calls the hearsay binary."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

Json = dict[str, Any]

# In the order in which hearsay checks and names them.
KERNEL_GROUPS = ["rowwise", "attention", "sampling", "experts", "quantised"]


def output(hearsay: str, *arguments: object) -> str:
    done = subprocess.run([hearsay, *map(str, arguments)], capture_output=True, encoding="utf-8", check=False)
    if done.returncode != 0:
        raise RuntimeError(done.stderr)
    return done.stdout


def infer(hearsay: str, model: object, requests: Sequence[Json], *flags: str) -> list[Json]:
    command = [hearsay, "infer", "-", "--model", str(model), "--no-cache", *flags]
    lines = "\n".join(json.dumps(request) for request in requests)
    done = subprocess.run(command, input=lines.encode(), capture_output=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(done.stderr.decode())
    return [json.loads(line) for line in done.stdout.splitlines()]


def user(text: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": text}]


def results(hearsay: str, run: Path) -> list[bytes]:
    """All that a reader gets of a run folder: the page that the run wrote, every figure, and every example."""
    page = (run / "report.html").read_bytes()
    figures = output(hearsay, "report", run, "--json")
    return [page, figures.encode(), output(hearsay, "export", run, "--format", "jsonl", "--out", "-").encode()]
