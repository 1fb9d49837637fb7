"""Runs hearsay's self-check under compute-sanitizer, which finds bad addresses, races and divergent barriers."""

import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

from tests.python.binary import KERNEL_GROUPS
from tests.python.gpu.context import Context

# Races and barriers are checked in our kernels alone, since cuBLAS's would take minutes.
OUR_KERNELS = "regex=^(add_norm|gate|rotate_|copy_pages|prefill_|decode_|merge_|read_logits|route_|.*_slots|.*experts_)"
TOOLS = {"memcheck": [], "racecheck": ["--kernel-name", OUR_KERNELS], "synccheck": ["--kernel-name", OUR_KERNELS]}


def run(context: Context) -> None:
    sanitizer = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
    if not sanitizer or not context.device.startswith("cuda"):
        context.record("not_run", "it needs a CUDA device and compute-sanitizer")
        return

    def check(tool: str) -> subprocess.CompletedProcess[str]:
        command = [sanitizer, "--tool", tool, "--error-exitcode", "1", "--print-limit", "5", *TOOLS[tool]]
        command += [context.hearsay, "self-check", context.device, *KERNEL_GROUPS]
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", check=False)

    with ThreadPoolExecutor() as pool:
        for tool, done in zip(TOOLS, pool.map(check, TOOLS), strict=True):
            if "Device not supported" in done.stdout:
                context.record("not_run", "compute-sanitizer refuses this device")
                return
            context.record(tool, re.findall(r"SUMMARY: (.*)", done.stdout))
            context.require(done.returncode == 0, f"{tool}: {done.stdout[:1500]}")
