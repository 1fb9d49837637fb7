"""Runs the accuracy stage with kernels that are wrong on purpose, and fails unless it notices each.

scripts/gpu-bundle plants the faults. They are of a kind that hearsay's self-check does not detect.
"""

import os

from tests.python.gpu.context import Context
from tests.python.gpu.stages.accuracy import compare

# Each fault maps to a model that runs the faulty code.
FAULTS = {"decode-drops-late-keys": "llama-3.2-3b", "last-expert-is-not-summed": "qwen3-30b-a3b"}


def run(context: Context) -> None:
    if context.is_rehearsal or not context.device.startswith("cuda"):
        context.record("not_run", "the planted kernels are PTX, which needs a CUDA card")
        return
    for fault, model in FAULTS.items():
        os.environ["HEARSAY_PTX"] = str(context.files / "planted" / f"{fault}.ptx")
        figures = compare(context, model)
        context.require_all_kernels(figures.pop("backend"))
        context.require(bool(figures["beyond"]), f"the accuracy stage did not detect the fault {fault}")
        context.record(fault, figures)
