"""Builds the stand-in for NVIDIA's libraries from kernels/host/stand_in, and runs the CUDA binary on it."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]

# These patterns match each library's functions, whose symbol version is the library's name. The driver's functions
# have no symbol version.
VERSIONED = {"libcublas.": "cublas*;", "libcudart.": "cuda*; __cuda*;", "libcurand.": "curand*;"}


def stdout_of(*command: object) -> str:
    return subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True).stdout


def build(hearsay: Path, folder: Path) -> None:
    """Makes one library, with a link to it under the name of each CUDA library that the binary needs."""
    needed = re.findall(r"NEEDED.*\[(libcu.*)\]", stdout_of("readelf", "--dynamic", hearsay))
    if not needed:
        raise SystemExit(f"{hearsay} was not built with the cuda feature")
    imports = re.findall(r" U ((?:__)?cu\w+)", stdout_of("nm", "--dynamic", "--undefined-only", hearsay))
    toolkit = os.environ.get("CUDA_HOME") or stdout_of(ROOT / "scripts/cuda-toolkit", "printenv", "CUDA_HOME").strip()
    folder.mkdir()
    versions = [
        f"{library} {{ global: {names} }};\n"
        for library in needed
        for prefix, names in VERSIONED.items()
        if library.startswith(prefix)
    ]
    (folder / "versions").write_text("".join(versions))
    flags = ["-std=c++17", "-O3", "-march=native", "-fno-strict-aliasing", "-shared", "-fPIC", "-pthread"]
    flags += ["-fno-semantic-interposition", f"-I{toolkit}/include", f"-Wl,--version-script={folder / 'versions'}"]
    flags.append("-DIMPORTS=" + " ".join(f"IMPORT({name})" for name in imports))
    stdout_of("c++", *flags, *sorted((ROOT / "kernels/host/stand_in").glob("*.cpp")), "-o", folder / "stand_in.so")
    for library in needed:
        (folder / library).symlink_to("stand_in.so")


def built_capability(hearsay: Path) -> int:
    """Returns the compute capability of candle's kernels. Our kernels always target the lowest supported one."""
    return max(map(int, re.findall(rb"\n\.target sm_(\d+)", hearsay.read_bytes())))


@dataclass
class Event:
    """A line of the stand-in's log."""

    process: int
    device: int
    kind: str
    detail: str


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str
    # The events leave out those of the self-check, which runs in a child process.
    events: list[Event]
    # The faults include those of the self-check.
    faults: list[str]

    def kernels(self, device: int) -> set[str]:
        return {event.detail.split()[0] for event in self.events if event.kind == "launch" and event.device == device}


def run(command: list[str], folder: Path, variables: dict[str, str]) -> Outcome:
    """Runs a command in `folder`. The caller's HEARSAY_* and STAND_IN_* variables are replaced by `variables`."""
    log = folder / "stand-in.log"
    log.write_text("")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("HEARSAY_", "STAND_IN_"))}
    environment = inherited | variables | {"STAND_IN_LOG": str(log)}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=pipe, stderr=pipe, encoding="utf-8") as child:
        stdout, stderr = child.communicate()
    rows = (line.split("\t") for line in log.read_text().splitlines())
    events = [Event(int(process), int(device), kind, detail) for process, device, kind, detail in rows]
    main_process_events = [event for event in events if event.process == child.pid]
    faults = [event.detail for event in events if event.kind == "fault"]
    return Outcome(child.returncode, stdout, stderr, main_process_events, faults)
