"""Defines the work that the benchmark gives to every engine, and measures one run of a program."""

import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]
Figures = dict[str, float]
# Each call has a `request` as `hearsay infer` reads it, and `after`, the index of the call that it waits for.
Stages = list[list[Json]]


@dataclass(frozen=True)
class Batch:
    """A batch of sequences that share no prefix. They are prefilled together, and then decoded for some steps."""

    sequences: int
    prompt: int
    decoded: int

    def speeds(self, prefill_seconds: float, decode_seconds: float) -> Figures:
        return {
            "prefill": self.sequences * self.prompt / prefill_seconds,
            "decode": self.sequences * self.decoded / decode_seconds,
        }

    def figures(self) -> list[str]:
        """Names the speeds that are reported for this batch."""
        return ["prefill", "decode"] if self.sequences == PREFILL_SEQUENCES else ["decode"]


# The prefill speed is reported for the batch that has this many sequences.
PREFILL_SEQUENCES = 16
SWEEP_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
LARGE_MODEL = "ibm-granite/granite-3.3-2b-instruct"
BATCHES = {
    SWEEP_MODEL: [Batch(1, 224, 32), Batch(16, 128, 12), Batch(64, 20, 6)],
    LARGE_MODEL: [Batch(1, 20, 10), Batch(16, 24, 6)],
}
LABELS = {SWEEP_MODEL: "360M", LARGE_MODEL: "2.5B"}
PRECISIONS = ["bf16", "q8"]


def equal_work(recorded: Stages) -> Stages:
    """Fixes every reply at its recorded length, and gives it a new seed.

    With the recorded seed, hearsay alone would repeat the recording word for word, and would then find its replies
    in the KV cache when later prompts quote them.
    """

    def fixed(call: Json) -> Json:
        request = dict(call["request"])
        reply = call["reply"]
        if "completion_tokens" in reply:
            request |= {"max_tokens": reply["completion_tokens"], "ignore_eos": True, "stop": []}
            request["seed"] = (request["seed"] + 1) % 2**31
        return call | {"request": request}

    return [[fixed(call) for call in stage] for stage in recorded]


def wait_for_peak_memory(process: subprocess.Popen[bytes]) -> float:
    """Waits for the process to end, and returns its peak resident memory in bytes."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_maxrss * 1024.0


def run(
    command: Sequence[object], stdin_json: object = None, with_stderr: bool = False, **variables: object
) -> tuple[str, Figures]:
    """Runs a command, and returns its output, its peak memory and the CPU time of its main thread."""
    with (
        tempfile.TemporaryFile("w+") as stdin,
        tempfile.TemporaryFile("w+") as out,
        tempfile.TemporaryFile("w+") as err,
    ):
        json.dump(stdin_json, stdin)
        stdin.seek(0)
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        process = subprocess.Popen(list(map(str, command)), stdin=stdin, stdout=out, stderr=err, env=environment)
        # Until it is reaped, a process that has ended still reports its main thread's CPU time.
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        with open(f"/proc/{process.pid}/task/{process.pid}/stat") as stat:
            ticks = sum(map(int, stat.read().rpartition(")")[2].split()[11:13]))
        usage = {"memory": wait_for_peak_memory(process), "main_thread_seconds": ticks / os.sysconf("SC_CLK_TCK")}
        out.seek(0)
        err.seek(0)
        if process.returncode != 0:
            raise RuntimeError(f"{command[0]} failed:\n{err.read()[-2000:]}")
        return out.read() + (err.read() if with_stderr else ""), usage


def opening(stages: Stages) -> Stages:
    """Returns the first quarter of each stage, for choosing the fastest peer. No call waits for a later one."""
    return [calls[: -(-len(calls) // 4)] for calls in stages]
