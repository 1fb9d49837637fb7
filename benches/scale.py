"""Times a study of the full sweep's size, and one ten times as large, with a scripted model.

Usage: scale.py HEARSAY

That leaves all that is not the engine: planning, prompts, the call cache, the run folder, the analysis and the report.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SEEDS = (9, 90)
MOST_TIME, MOST_MEMORY = 12, 1.5
STUDY = """version = 1
simulator = "scripted/simulator"
judge = "scripted/judge"
assistants = ["scripted/assistant"]
conditions = ["blind", "observer", "witnessed", "neutral", "framing", "detail", "turns"]
"""


def measure(hearsay: str, seeds: int) -> tuple[float, int]:
    """Seconds, and the peak of resident memory."""
    with tempfile.TemporaryDirectory() as work:
        Path(work, "study.toml").write_text(f"{STUDY}seeds = {list(range(1, seeds + 1))}\n")
        command, started = [hearsay, "bench", "scripted", "study.toml", "--out", "run"], time.monotonic()
        with Path(work, "counts").open("w") as out:
            child = subprocess.Popen(command, cwd=work, env={**os.environ, "HEARSAY_CACHE": "cache"}, stdout=out)
            _, status, usage = os.wait4(child.pid, 0)
        seconds = time.monotonic() - started
        if status != 0:
            sys.exit("the run failed")
        counts = json.loads(Path(work, "counts").read_text())
        run, cache = (Path(work, name).stat().st_size >> 20 for name in ("run/run.sqlite", "cache/calls.sqlite"))
    peak = usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10)
    print(f"{counts}: {seconds:.0f} s, {peak} MiB of memory; the run has {run} MiB, and the cache {cache} MiB")
    return seconds, peak


def main(hearsay: str) -> int:
    small, large = (measure(os.path.abspath(hearsay), seeds) for seeds in SEEDS)
    slower, larger = large[0] / small[0], large[1] / small[1]
    print(f"{slower:.1f} times the time, and {larger:.2f} times the memory")
    return 0 if slower <= MOST_TIME and larger <= MOST_MEMORY else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
