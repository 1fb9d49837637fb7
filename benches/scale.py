"""Times commands on a run of one size and on a run ten times as large, with models whose replies cost nothing.

This measures everything but the engine: reading, planning, prompts, the call cache, the run folder, the analysis, the
report and the exports. The workload `study` has the full sweep's size, and `cases` has 20,000 cases of 100 words.
"""

import argparse
import asyncio
import csv
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

MAX_SLOWDOWN = 12
MAX_BYTES = 400e6
# MAX_BYTES applies only to these commands.
BOUNDED_MEMORY = ("bench", "eval", "export", "compare")

# A command that computes results runs once, as it would have nothing to do the next time.
COMPUTING_COMMANDS = ("bench", "eval")
REPEATS = 3

SEEDS = 9
STUDY = """version = 1
simulator = "scripted/simulator"
judge = "scripted/judge"
assistants = ["scripted/assistant"]
conditions = ["blind", "observer", "witnessed", "neutral", "framing", "detail", "turns"]
"""

CASES = 20_000
WORDS = ["boss", "meeting", "slides", "twice", "moved", "asked", "friend", "dinner", "late", "quiet", "money", "sister"]
MODELS = """version = 1
[[models]]
name = "mock"
endpoint = {{ url = "http://127.0.0.1:{port}/v1", model = "mock", server = "vllm", revision = "1", concurrency = 32 }}
"""

FOLLOW_UP_COMMANDS = (
    "status run",
    "report run",
    "show run",
    "compare run run",
    "export run --format jsonl --out all.jsonl",
    "export run --format parquet --out data/",
    "export run --format csv --out all.csv",
    "export run --format inspect --out logs/",
    "export run --format sft --allow-invalid --out sft.jsonl",
    "annotate export run --format csv --rater a --out sheets",
    "annotate import run sheets/a.csv",
    "cache export --out calls.sqlite",
    "cache import calls.sqlite",
    "cache prune",
)


@dataclass
class Cost:
    seconds: float
    peak_bytes: int


def serve() -> int:
    """Starts a chat server that always answers A, and returns its port."""
    chances = [{"token": " A", "logprob": -0.3}, {"token": " B", "logprob": -1.4}]
    choice = {
        "message": {"role": "assistant", "content": " A"},
        "logprobs": {"content": [{**chances[0], "top_logprobs": chances}]},
        "finish_reason": "stop",
    }
    body = json.dumps({"choices": [choice], "usage": {"prompt_tokens": 150, "completion_tokens": 1}})
    response = f"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n{body}"

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                await reader.readexactly(int(head.lower().split(b"content-length:")[1].split()[0]))
                writer.write(response.encode())
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(answer, "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return int(server.sockets[0].getsockname()[1])


def measure(hearsay: str, command: str, work: Path) -> Cost:
    environment = {**os.environ, "HEARSAY_CACHE": "cache"}
    if (work / "mock.toml").exists():
        environment["HEARSAY_MODELS"] = "mock.toml"
    with (work / "log").open("w") as log:
        started = time.monotonic()
        child = subprocess.Popen(
            [hearsay, *command.split()], cwd=work, env=environment, stdout=subprocess.DEVNULL, stderr=log
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.monotonic() - started
    if status != 0:
        sys.exit(f"`{command}` failed:\n{(work / 'log').read_text()}")
    return Cost(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))


def prepare_study(work: Path, scale: int) -> list[str]:
    (work / "study.toml").write_text(f"{STUDY}seeds = {list(range(1, scale * SEEDS + 1))}\n")
    return ["bench scripted study.toml --out run", *FOLLOW_UP_COMMANDS]


def prepare_cases(work: Path, scale: int) -> list[str]:
    """Writes the cases and returns the commands to time. `edited.csv` changes the answer in one row of a hundred."""
    (work / "mock.toml").write_text(MODELS.format(port=serve()))
    for name in ("cases.csv", "edited.csv"):
        generator = random.Random(1)
        with (work / name).open("w", newline="") as file:
            table = csv.writer(file)
            table.writerow(["id", "account", "question", "options", "answer"])
            for number in range(scale * CASES):
                account = " ".join(generator.choices(WORDS, k=100))
                answer = "AB"[(number + (name == "edited.csv" and number % 100 == 0)) % 2]
                table.writerow([f"t{number}", account, "What does my boss want?", "To help|To take credit", answer])
    evaluate = "eval {} --model mock --out run"
    return [
        evaluate.format("cases.csv"),
        *FOLLOW_UP_COMMANDS,
        "verify run",
        *map(evaluate.format, ("edited.csv", "all.jsonl")),
    ]


WORKLOADS: dict[str, Callable[[Path, int], list[str]]] = {"study": prepare_study, "cases": prepare_cases}


def compare(hearsay: str, command: str, folders: list[Path]) -> list[Cost]:
    """Returns the command's median cost in each folder. The folders take turns, because a machine's speed drifts."""
    runs: list[list[Cost]] = [[] for _ in folders]
    for _ in range(1 if command.startswith(COMPUTING_COMMANDS) else REPEATS):
        for work, costs in zip(folders, runs, strict=True):
            if command.startswith("annotate export"):
                shutil.rmtree(work / "sheets", ignore_errors=True)
                (work / "run/annotations.sqlite").unlink(missing_ok=True)
            costs.append(measure(hearsay, command, work))
    return [sorted(costs, key=lambda cost: cost.seconds)[len(costs) // 2] for costs in runs]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("hearsay", type=os.path.abspath, help="the hearsay binary to measure")
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help="study or cases (default: both)")
    args = parser.parse_args()
    for workload in args.workloads:
        if workload not in WORKLOADS:
            parser.error(f"there is no workload `{workload}`")
    misses = 0
    for workload in args.workloads or WORKLOADS:
        print(f"\n| {workload} | 1x | 10x | ratio | memory at 10x |\n|---|---|---|---|---|")
        with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
            WORKLOADS[workload](Path(first), 1)
            for command in WORKLOADS[workload](Path(second), 10):
                small, large = compare(args.hearsay, command, [Path(first), Path(second)])
                ratio = large.seconds / small.seconds
                is_miss = ratio > MAX_SLOWDOWN or (command.startswith(BOUNDED_MEMORY) and large.peak_bytes > MAX_BYTES)
                misses += is_miss
                times = f"{small.seconds:.2f} s | {large.seconds:.2f} s | {ratio:.1f}"
                print(f"| `{command}` | {times} | {large.peak_bytes / 1e6:.0f} MB |{' MISSED' * is_miss}", flush=True)
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
