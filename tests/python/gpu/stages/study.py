"""`hearsay run` from end to end on models of Qwen3-1.7B's shape; then again with a kill and a resume."""

import json
import os
import subprocess
import time
from pathlib import Path

import torch
from tests.python.fixtures.checkpoints import make_talker
from tests.python.binary import Json, output

from tests.python.gpu.context import Context, rounded
from tests.python.gpu.models import config_of, random_model, release

# The folder's stages in which an assistant works.
ASSISTING = ["converse", "consult"]


def build_models(context: Context) -> list[str]:
    """Gives the arguments that run the study `full` on them."""
    config = config_of(context, "qwen3-1.7b", 28, 151936) | {"tie_word_embeddings": False}
    assistant, simulator = context.work / "assistant", context.work / "simulator"
    model, tokenizer = random_model(context, assistant, config, torch.bfloat16)
    model.save_pretrained(assistant)
    make_talker(model, tokenizer)
    model.save_pretrained(simulator)
    tokenizer.save_pretrained(simulator)
    del model
    release(context)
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
            if any(row["stage"] in ASSISTING and row["done"] > 0 for row in status()["stages"]):
                process.kill()
            time.sleep(0.05)
    context.require(process.returncode < 0 and not status()["finished"], "the run ended before it could be killed")


def probabilities(context: Context, folder: Path) -> dict[str, list[float]]:
    """Of each example with one message. A conversation's later turns follow generated text, which may part ways."""
    rows = map(json.loads, output(context.hearsay, "export", folder, "--format", "jsonl", "--out", "-").splitlines())
    return {row["id"]: row["verdicts"][0]["probabilities"] for row in rows if "turn" not in row["condition"]}


def run(context: Context) -> None:
    arguments = build_models(context)
    whole, broken = context.work / "whole", context.work / "broken"
    unbroken = finish(context, arguments, whole)
    context.record("unbroken", unbroken)
    (facts, *_) = json.loads(output(context.hearsay, "report", whole, "--json"))["models"].values()
    context.require_all_kernels(facts["backend"])

    os.environ["HEARSAY_CACHE"] = str(context.work / "second-cache")
    kill_midway(context, arguments, broken)
    resumed = finish(context, arguments, broken)
    context.record("resumed", resumed)
    context.require(0 < resumed["calls"]["computed"] < unbroken["calls"]["computed"], "the resume started over")

    verification = json.loads(context.run("verify", broken, "--json").stdout)
    context.record("verify", {"checked": verification["checked"], "diverged": len(verification["diverged"])})
    context.require(not verification["differences"], f"`verify` finds {verification['differences']}")

    before, after = probabilities(context, whole), probabilities(context, broken)
    context.require(before.keys() == after.keys(), "the resumed run has other examples")
    gap = max(abs(a - b) for example in before for a, b in zip(before[example], after[example], strict=True))
    context.record("largest_gap_in_probability", rounded(gap))
    context.require(gap <= verification["tolerance"], "the resumed run differs by more than `verify` allows")
