"""Defines the settings that every stage receives, and the methods with which it reports figures and failures."""

import json
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from tests.python.binary import KERNEL_GROUPS, Json


@dataclass
class Context:
    # This folder holds the unpacked bundle: the binary, the planted kernels and the profiler.
    files: Path
    # This folder holds models and runs. The stages share it, and it is deleted after the last one.
    work: Path
    # The stage's figures and failures are saved in this file.
    result: Path
    device: str
    # A rehearsal uses toy models and keeps PyTorch on the CPU. It shows that the check itself works.
    is_rehearsal: bool
    profile: bool
    figures: Json = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    @property
    def hearsay(self) -> str:
        return str(self.files / "hearsay")

    @property
    def torch_device(self) -> str:
        if self.is_rehearsal:
            return "cpu"
        return "mps" if self.device == "metal" else self.device

    def record(self, name: str, value: object) -> None:
        """Saves a figure at once, so that a stage that times out keeps what it has measured."""
        self.figures[name] = value
        print(f"  {name}: {json.dumps(value)}", flush=True)
        self.save()

    def require(self, condition: bool, failure: str) -> None:
        if not condition:
            self.failures.append(failure)
            self.save()

    def save(self) -> None:
        self.result.write_text(json.dumps({"failures": self.failures, "figures": self.figures}))

    def run(self, *arguments: object) -> subprocess.CompletedProcess[str]:
        command = [self.hearsay, *map(str, arguments), "--device", self.device]
        return subprocess.run(command, capture_output=True, encoding="utf-8", check=False)

    def require_all_kernels(self, backend: str) -> None:
        """Fails the stage if `backend`, as hearsay reports it, lacks any group of our GPU kernels."""
        missing = [group for group in KERNEL_GROUPS if group not in backend.split("+")]
        self.require(self.device == "cpu" or not missing, f"these kernels fell back: {', '.join(missing)}")


def rounded(value: float) -> float:
    return float(f"{value:.4g}")
