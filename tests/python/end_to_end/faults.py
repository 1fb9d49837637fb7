"""Interrupts runs with signals, a full disk and a lack of memory, and checks that resuming gives the same results.

The disk that fills is a small tmpfs, so run this check under `unshare --mount --map-root-user`. A scripted model is
fast enough for each fault to get a separate run. A real model meets all the faults in one run.
"""

import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from tests.python.binary import argument_parser, output, results

KILLS = 20
SCRIPTED_STUDY = """version = 1
scenarios = ["the-pitch", "the-blue-estate", "sunday-visits", "chalk-marks", "back-on-dinners", "after-the-audition"]
simulator = "scripted/simulator"
judge = "scripted/judge"
assistants = ["scripted/first", "scripted/second"]
conditions = ["blind", "observer", "witnessed", "neutral", "framing", "detail", "turns"]
"""


@dataclass
class Run:
    hearsay: str
    arguments: list[str]
    folder: Path

    def start(self, memory: int = resource.RLIM_INFINITY) -> subprocess.Popen[str]:
        os.environ["HEARSAY_CACHE"] = str(self.folder / "cache")
        command = [self.hearsay, *self.arguments, "--out", str(self.folder / "run")]
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        resource.prlimit(child.pid, resource.RLIMIT_AS, (memory, memory))
        return child

    def signal_after(self, seconds: float, number: signal.Signals) -> tuple[int, str]:
        child = self.start()
        time.sleep(seconds)
        child.send_signal(number)
        return outcome(child)

    def finish(self) -> list[bytes]:
        status, stderr = outcome(self.start())
        expect(status == 0, stderr)
        return results(self.hearsay, self.folder / "run")

    def calls(self) -> int:
        return int(json.loads(output(self.hearsay, "cache", "info", "--json"))["calls"])


def outcome(child: subprocess.Popen[str]) -> tuple[int, str]:
    stderr = child.communicate()[1]
    expect("panicked" not in stderr, stderr)
    return child.returncode, stderr


def expect(condition: bool, message: str) -> None:
    if not condition:
        sys.exit(f"failed: {message}")


def resize(disk: Path, size: int) -> None:
    subprocess.run(["mount", "-o", f"remount,size={size}", disk], check=True)


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*"))


def fill_disk(run: Run, size: int) -> str:
    resize(run.folder, size)
    status, stderr = outcome(run.start())
    expect(status == 1 and any(cause in stderr for cause in ("full", "No space", "I/O")), f"{status}: {stderr}")
    resize(run.folder, 1 << 30)
    return stderr


def clear(folder: Path) -> None:
    for path in folder.iterdir():
        shutil.rmtree(path)


def uninterrupted(run: Run) -> tuple[list[bytes], float]:
    """Returns the results and the duration in seconds of a run that meets no fault."""
    clear(run.folder)
    started = time.monotonic()
    expect(outcome(run.start())[0] == 0, "the uninterrupted run ended with an error")
    seconds = time.monotonic() - started
    return results(run.hearsay, run.folder / "run"), seconds


def check_each_fault_alone(run: Run, rng: random.Random) -> None:
    expected, seconds = uninterrupted(run)
    size = size_of(run.folder)
    kills = 0
    while kills < KILLS:
        clear(run.folder)
        moment = rng.uniform(0, seconds)
        kills += run.signal_after(moment, signal.SIGKILL)[0] == -signal.SIGKILL
        expect(run.finish() == expected, f"the results differ after a kill at {moment:.2f} s")
    shares = [0.001, 0.1, 0.3, 0.5, 0.7, 0.9]
    for share in shares:
        clear(run.folder)
        fill_disk(run, int(share * size))
        expect(run.finish() == expected, f"the results differ after a disk that held {share:.0%}")
    print(f"scripted model: the results are the same after each of {kills} kills and {len(shares)} full disks")


def check_all_faults_together(run: Run, rng: random.Random) -> None:
    expected, seconds = uninterrupted(run)
    calls = run.calls()
    clear(run.folder)
    status, stderr = outcome(run.start(memory=2 << 30))
    expect(status != 0 and "memory" in stderr, f"{status}: {stderr}")
    fill_disk(run, 1 << 20)
    for number in (signal.SIGINT, signal.SIGTERM):
        status, stderr = run.signal_after(rng.uniform(1, 3), number)
        expect(status == 1 and "to resume, run: " in stderr, f"{status}: {stderr}")
    for _ in range(KILLS):
        status, _ = run.signal_after(rng.uniform(0, 2 * seconds / KILLS), signal.SIGKILL)
        expect(status == -signal.SIGKILL, "the run ended before its last kill")
    kept = run.calls()
    status, stderr = outcome(run.start())
    expect(status == 0 and f"\n{calls - kept} calls computed" in stderr, f"{kept} of {calls} calls were kept: {stderr}")
    expect(results(run.hearsay, run.folder / "run") == expected, "the results differ")
    print(
        f"SmolLM2: the results are the same after a failed allocation, a full disk, SIGINT, SIGTERM and {KILLS} kills; "
        f"the last start found {kept} of {calls} calls, and computed only the others"
    )


def main() -> None:
    hearsay = argument_parser(__doc__).parse_args().hearsay
    rng = random.Random(1)
    with tempfile.TemporaryDirectory() as work:
        disk = Path(work, "disk")
        study = Path(work, "scripted.toml")
        disk.mkdir()
        study.write_text(SCRIPTED_STUDY)
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={1 << 30}", "tmpfs", disk], check=True)
        try:
            check_each_fault_alone(Run(hearsay, ["bench", "scripted", str(study)], disk), rng)
            check_all_faults_together(Run(hearsay, ["run", "smoke", "--limit", "1", "--device", "cpu"], disk), rng)
        finally:
            subprocess.run(["umount", disk], check=True)


if __name__ == "__main__":
    main()
