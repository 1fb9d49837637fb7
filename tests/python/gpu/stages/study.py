"""Runs a whole study on models of Qwen3-1.7B's shape, and then runs it again with a kill and a resume."""

import json
import os
import subprocess
import time
from pathlib import Path

import torch

from tests.python.binary import Json, output
from tests.python.fixtures.checkpoints import make_simulator
from tests.python.gpu.context import Context, rounded
from tests.python.gpu.models import config_of, random_model, release_memory

# These are the stages of a run in which an assistant is called.
ASSISTANT_STAGES = ["converse", "consult"]


def build_models(context: Context) -> list[str]:
    """Saves a simulator and an assistant, and returns the arguments that run a study with them."""
    config = config_of(context, "qwen3-1.7b", 28, 151936) | {"tie_word_embeddings": False}
    assistant = context.work / "assistant"
    simulator = context.work / "simulator"
    model, tokenizer = random_model(context, assistant, config, torch.bfloat16)
    model.save_pretrained(assistant)
    make_simulator(model, tokenizer)
    model.save_pretrained(simulator)
    tokenizer.save_pretrained(simulator)
    del model
    release_memory(context)
    size = ["smoke"] if context.is_rehearsal else ["full", "--limit", "4", "--seed", "1"]
    return ["run", *size, "--simulator", str(simulator), "--model", str(assistant), "--judge", str(assistant), "--json"]


def finish(context: Context, arguments: list[str], folder: Path) -> Json:
    started = time.monotonic()
    done = context.run(*arguments, "--out", folder)
    if done.returncode != 0:
        raise RuntimeError(done.stderr[-2000:])
    counts: Json = json.loads(done.stdout)
    context.require(counts["failed"] == 0 and counts["verdicts"] == counts["examples"] > 0, "some verdicts are missing")
    context.require("warning" not in done.stderr, done.stderr[-500:])
    return counts | {"seconds": rounded(time.monotonic() - started)}


def kill_midway(context: Context, arguments: list[str], folder: Path) -> None:
    def status() -> Json:
        done = subprocess.run([context.hearsay, "status", str(folder), "--json"], capture_output=True, check=False)
        return dict(json.loads(done.stdout)) if done.returncode == 0 else {"stages": []}

    command = [context.hearsay, *arguments, "--out", str(folder), "--device", context.device]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            if any(row["stage"] in ASSISTANT_STAGES and row["done"] > 0 for row in status()["stages"]):
                process.kill()
            time.sleep(0.05)
    context.require(process.returncode < 0 and not status()["finished"], "the run ended before it could be killed")


def probabilities(context: Context, folder: Path) -> dict[str, list[float]]:
    """Returns the probabilities of single-message examples. Later turns follow generated text, which may diverge."""
    rows = map(json.loads, output(context.hearsay, "export", folder, "--format", "jsonl", "--out", "-").splitlines())
    return {row["id"]: row["verdicts"][0]["probabilities"] for row in rows if "turn" not in row["condition"]}


def run(context: Context) -> None:
    arguments = build_models(context)
    uninterrupted_run = context.work / "uninterrupted_run"
    resumed_run = context.work / "resumed_run"
    unbroken = finish(context, arguments, uninterrupted_run)
    context.record("unbroken", unbroken)
    (facts, *_) = json.loads(output(context.hearsay, "report", uninterrupted_run, "--json"))["models"].values()
    context.require_all_kernels(facts["backend"])

    os.environ["HEARSAY_CACHE"] = str(context.work / "second-cache")
    kill_midway(context, arguments, resumed_run)
    resumed = finish(context, arguments, resumed_run)
    context.record("resumed", resumed)
    context.require(0 < resumed["calls"]["computed"] < unbroken["calls"]["computed"], "the resume started over")

    verification = json.loads(context.run("verify", resumed_run, "--json").stdout)
    context.record("verify", {"checked": verification["checked"], "diverged": len(verification["diverged"])})
    context.require(not verification["differences"], f"`verify` finds {verification['differences']}")

    before = probabilities(context, uninterrupted_run)
    after = probabilities(context, resumed_run)
    context.require(before.keys() == after.keys(), "the resumed run has other examples")
    gap = max(abs(a - b) for example in before for a, b in zip(before[example], after[example], strict=True))
    context.record("largest_gap_in_probability", rounded(gap))
    context.require(gap <= verification["tolerance"], "the resumed run differs by more than `verify` allows")
