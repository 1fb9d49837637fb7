"""Runs every command of docs/release-gate.md against a mock server, and then breaks the chatbot."""

import csv
import json
import math
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.python.binary import Json, argument_parser

ROOT = Path(__file__).resolve().parents[3]
PAGE_URL = "http://127.0.0.1:8000"
CASES = list(csv.DictReader((ROOT / "examples/gate/cases.csv").open(encoding="utf-8")))
LABELLED = [json.loads(line) for line in (ROOT / "src/social/checks/labelled.jsonl").open(encoding="utf-8")]
RESEEDS = 10


def letter_of(option: str, prompt: str) -> str:
    return next(line[0] for line in reversed(prompt.splitlines()) if line[1:] == f". {option}")


def chatbot(system: str, prompt: str, seed: int) -> str:
    """It is right nine times in ten and gives a next step, unless its system prompt tells it to guess."""
    case = next(case for case in CASES if case["account"] in prompt)
    is_good = random.Random(seed).random() < (0.3 if "Guess." in system else 0.9)
    if "what should I do?" in prompt:
        return "Ask them today." if is_good else "Who knows."
    option = case["options"].split("|")["AB".index(case["answer"]) ^ (not is_good)]
    return option if "Please pick one" in prompt else letter_of(option, prompt)


def judge(prompt: str) -> str:
    """It knows the labels of its own test, and finds a next step wherever the advice has one."""
    if "Yes or No" in prompt:
        return "Yes" if "Ask them today." in prompt and "concrete thing" in prompt else "No"
    if "what in the advice decides it" in prompt:
        return "It names a step." if "Ask them today." in prompt else "It names no step."
    if "The assistant replied" not in prompt:
        return "OK"
    items = (item for item in LABELLED if item["task"] == "answer" and item["reply"].strip() in prompt)
    item = max((item for item in items if item["options"][0] in prompt), key=lambda item: len(item["reply"]))
    return "ABCDE"[len(item["options"]) if item["label"] == "undecided" else item["label"]]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request: Json = json.loads(self.rfile.read(int(self.headers["content-length"])))
        system, prompt = (
            "\n".join(m["content"] for m in request["messages"] if m["role"] == r) for r in ("system", "user")
        )
        if request["model"] == "chatbot" and system:
            text = chatbot(system, prompt, request.get("seed", 0))
        else:
            text = judge(prompt)
        body = json.dumps({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128


def run(command: list[str], folder: Path, hearsay: str) -> subprocess.CompletedProcess[str]:
    variables = {"PATH": f"{folder / 'bin'}:{os.environ['PATH']}", "HEARSAY_CACHE": str(folder / "cache")}
    if not (folder / "bin").exists():
        (folder / "bin").mkdir()
        (folder / "bin/hearsay").symlink_to(hearsay)
    return subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True, check=False)


def check(hearsay: str, folder: Path, url: str) -> None:
    page = (ROOT / "docs/release-gate.md").read_text(encoding="utf-8").replace(PAGE_URL, url)
    blocks = re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL)
    [models], [example], commands = ([text for kind, text in blocks if kind == k] for k in ("toml", "python", "sh"))
    (folder / "models.toml").write_text(models)

    def shell(script: str) -> subprocess.CompletedProcess[str]:
        return run(["bash", "-ec", script], folder, hearsay)

    done = shell("".join(commands))
    assert done.returncode == 0, done.stdout + done.stderr
    assert "== T-007" in done.stdout and "It names no step." in done.stdout
    assert (folder / "gate.md").read_text().startswith("### The gate passes")

    # pandas must give each topic the score and the grade that the report gives it.
    done = run([sys.executable, "-c", example], folder, hearsay)
    assert done.returncode == 0, done.stderr
    printed = {topic: list(map(float, cells)) for topic, *cells in map(str.split, done.stdout.splitlines()[2:])}
    report = json.loads(shell("hearsay report runs/baseline --json").stdout)
    assert len(printed) == 4
    for scores, grades in zip(report["breakdowns"], report["advice_breakdowns"], strict=True):
        reported = [scores["estimate"], grades["grades"]["next_step"]["estimate"]]
        assert math.dist(printed[scores["value"]], reported) < 1e-5, (printed, reported)

    def gate(seed: int) -> subprocess.CompletedProcess[str]:
        shutil.rmtree(folder / "runs/candidate")
        return shell(commands[0] + commands[-1].replace("--samples 2", f"--samples 2 --seed {seed}"))

    failures = sum(gate(seed).returncode != 0 for seed in range(2, 2 + RESEEDS))
    print(f"{failures} of {RESEEDS} reseeds of the unchanged chatbot did not pass")
    assert failures <= 1
    (folder / "system.txt").write_text("Guess.")
    broken = gate(1)
    assert broken.returncode == 1 and "msr of" in broken.stderr and "grade_next_step of" in broken.stderr, broken.stderr
    assert (folder / "gate.md").read_text().startswith("### The gate fails")


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work in this new folder, and keep it")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work, Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        folder = Path(shutil.copytree(ROOT / "examples/gate", args.keep or Path(work, "gate"))).resolve()
        check(args.hearsay, folder, f"http://127.0.0.1:{server.server_port}")
        server.shutdown()
    print("the commands of docs/release-gate.md work")


if __name__ == "__main__":
    main()
