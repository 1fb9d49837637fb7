"""Breaks runs in every way that we can, resumes them, and compares their results with an unbroken run's.

Usage: unshare --mount --map-root-user faults_check.py HEARSAY

The disk that fills is a small tmpfs, which is what the namespace is for. A scripted model is fast enough for each
fault to get a run of its own. A real one gets all of them in one run.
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

from tests.python.binary import output, results

KILLS = 20
SCRIPTED = """version = 1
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
        status, said = outcome(self.start())
        expect(status == 0, said)
        return results(self.hearsay, self.folder / "run")

    def calls(self) -> int:
        return int(json.loads(output(self.hearsay, "cache", "info", "--json"))["calls"])


def outcome(child: subprocess.Popen[str]) -> tuple[int, str]:
    said = child.communicate()[1]
    expect("panicked" not in said, said)
    return child.returncode, said


def expect(holds: bool, otherwise: str) -> None:
    if not holds:
        sys.exit(f"failed: {otherwise}")


def resize(disk: Path, size: int) -> None:
    subprocess.run(["mount", "-o", f"remount,size={size}", disk], check=True)


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*"))


def fill_disk(run: Run, size: int) -> str:
    resize(run.folder, size)
    status, said = outcome(run.start())
    expect(status == 1 and any(cause in said for cause in ("full", "No space", "I/O")), f"{status}: {said}")
    resize(run.folder, 1 << 30)
    return said


def clear(folder: Path) -> None:
    for path in folder.iterdir():
        shutil.rmtree(path)


def unbroken(run: Run) -> tuple[list[bytes], float]:
    clear(run.folder)
    started = time.monotonic()
    expect(outcome(run.start())[0] == 0, "the unbroken run")
    seconds = time.monotonic() - started
    return results(run.hearsay, run.folder / "run"), seconds


def each_alone(run: Run, rng: random.Random) -> None:
    (expected, seconds), size, kills = unbroken(run), size_of(run.folder), 0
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
    print(f"scripted model: {kills} killed runs, and {len(shares)} on a full disk, each ended as the unbroken one")


def all_in_one(run: Run, rng: random.Random) -> None:
    (expected, seconds), calls = unbroken(run), run.calls()
    clear(run.folder)
    status, said = outcome(run.start(memory=2 << 30))
    expect(status != 0 and "memory" in said, f"{status}: {said}")
    fill_disk(run, 1 << 20)
    for number in (signal.SIGINT, signal.SIGTERM):
        status, said = run.signal_after(rng.uniform(1, 3), number)
        expect(status == 1 and "to resume, run: " in said, f"{status}: {said}")
    for _ in range(KILLS):
        status, _ = run.signal_after(rng.uniform(0, 2 * seconds / KILLS), signal.SIGKILL)
        expect(status == -signal.SIGKILL, "the run ended before its last kill")
    kept, (status, said) = run.calls(), outcome(run.start())
    expect(status == 0 and f"\n{calls - kept} calls computed" in said, f"{kept} of {calls} calls were kept: {said}")
    expect(results(run.hearsay, run.folder / "run") == expected, "the results differ")
    print(
        f"SmolLM2: a failed allocation, a full disk, SIGINT, SIGTERM and {KILLS} kills ended as the unbroken run; "
        f"the last start found {kept} of {calls} calls, and computed only the others"
    )


def main(hearsay: str) -> None:
    rng = random.Random(1)
    with tempfile.TemporaryDirectory() as work:
        disk, study = Path(work, "disk"), Path(work, "scripted.toml")
        disk.mkdir()
        study.write_text(SCRIPTED)
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={1 << 30}", "tmpfs", disk], check=True)
        try:
            each_alone(Run(hearsay, ["bench", "scripted", str(study)], disk), rng)
            all_in_one(Run(hearsay, ["run", "smoke", "--limit", "1", "--device", "cpu"], disk), rng)
        finally:
            subprocess.run(["umount", disk], check=True)


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
