"""Times hearsay and transformers on the same random model.

hearsay is timed by the wall clock, from a request's text to its reply's. transformers is given tokens, in batches
that need no padding. Each figure is a median.
"""

import json
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import torch

from tests.python.binary import Json, user
from tests.python.gpu import profile
from tests.python.gpu.context import Context, rounded
from tests.python.gpu.models import random_letters

TEMPLATE_TOKENS = 19
# As in a real sweep, each example is read for three rotations of its options, and for a free-text answer.
EVIDENCE_TOKENS = 600
OPTION_TOKENS = 40
ROTATIONS = 3
ANSWER_TOKENS = 64
# A recurrent model's snapshot lies this many tokens before the end of a prompt, so it computes those again.
TOKENS_AFTER_SNAPSHOT = 16


@dataclass(frozen=True)
class Workload:
    prompt: int = 1000
    decoded: int = 128
    batches: tuple[int, int] = (64, 256)


def workload(context: Context) -> Workload:
    return Workload(100, 4, (2, 4)) if context.is_rehearsal else Workload()


def median_seconds(context: Context, work: Callable[[], object], repeats: int = 3) -> float:
    """Returns the median duration of `work`, after one extra round that warms up."""
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        work()
        if not context.is_rehearsal:
            torch.accelerator.synchronize()
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:])


def time_transformers(context: Context, model: Any, work: Workload) -> dict[str, float]:  # noqa: ANN401
    device = context.torch_device
    rows = work.batches[0]

    def tokens(*shape: int) -> torch.Tensor:
        return torch.randint(128, shape, device=device)

    def read(rows: int, length: int) -> None:
        for start in range(0, rows, 16):
            model(tokens(min(16, rows - start), length), logits_to_keep=1, use_cache=False)

    def decode(rows: int) -> float:
        cache = model(tokens(1, work.prompt), logits_to_keep=1).past_key_values
        cache.reorder_cache(torch.zeros(rows, dtype=torch.long, device=device))
        return rows / median_seconds(
            context, lambda: model(tokens(rows, 1), past_key_values=cache).logits.argmax(-1), 9
        )

    def sweep() -> None:
        read(ROTATIONS * rows, EVIDENCE_TOKENS + OPTION_TOKENS)
        output = model(tokens(rows, EVIDENCE_TOKENS), logits_to_keep=1)
        for _ in range(ANSWER_TOKENS - 1):
            output = model(output.logits.argmax(-1), past_key_values=output.past_key_values)

    speeds = {"prefill": 16 * work.prompt / median_seconds(context, lambda: read(16, work.prompt))}
    speeds |= {f"decode_{batch}": decode(batch) for batch in work.batches}
    return speeds | {"sweep": rows / median_seconds(context, sweep, 1)}


def replay(context: Context, folder: Path, work: Workload, precision: str) -> list[tuple[str, Json]]:
    """Returns each stage's name and hearsay's metrics for it. The first stage also loads the model."""
    seeds = count()

    def text(length: int) -> str:
        return random_letters(length, next(seeds))

    def calls(texts: list[str], **settings: object) -> list[Json]:
        return [{"request": {"messages": user(text), "ignore_eos": True, **settings}} for text in texts]

    def sweep() -> list[Json]:
        stories = [text(EVIDENCE_TOKENS - TEMPLATE_TOKENS) for _ in range(large)]
        questions = [user(story + text(OPTION_TOKENS)) for story in stories for _ in range(ROTATIONS)]
        probes = [{"request": {"messages": question, "choices": ["A", "B"]}} for question in questions]
        return calls(stories, max_tokens=ANSWER_TOKENS) + probes

    small, large = work.batches
    prompts = [text(work.prompt - TEMPLATE_TOKENS) for _ in range(large)]
    stages = [("warm-up", calls([text(work.prompt) for _ in range(9)], max_tokens=2))]
    stages += [("prefill", calls(prompts[start : start + small], max_tokens=1)) for start in range(0, large, small)]
    # The decoding stages find their prompts in the KV cache, so that every step decodes. A recurrent model may have
    # lost some snapshots to the stages before, which a warm-up restores.
    for batch in work.batches:
        stages.append(("warm-up", calls(prompts[:batch], max_tokens=1)))
        stages += [(f"decode_{batch}", calls(prompts[:batch], max_tokens=work.decoded))] * 3
    stages.append((f"sampled_decode_{large}", calls(prompts, max_tokens=work.decoded, temperature=0.8, top_p=0.9)))
    stages.append(("sweep", sweep()))

    path = context.work / "stages.json"
    path.write_text(json.dumps([stage for _, stage in stages]))
    done = context.run("bench", "replay", path, "--model", folder, "--precision", precision, "--max-batch", large)
    if done.returncode != 0 or "warning" in done.stderr:
        raise RuntimeError(done.stderr)
    return [(name, figures) for (name, _), figures in zip(stages, json.loads(done.stdout), strict=True)]


def time_hearsay(context: Context, folder: Path, work: Workload, precision: str) -> dict[str, float]:
    """Returns tokens a second, but examples for `sweep`. Loading is in GB a second, from the system's file cache."""
    (_, warm_up), *stages = replay(context, folder, work, precision)
    file_bytes = sum(path.stat().st_size for path in folder.glob("*.safetensors"))
    speeds = {"load": [file_bytes / 1e9 / (warm_up["seconds"] - warm_up["step_seconds"])]}
    is_recurrent = "linear_num_key_heads" in json.loads((folder / "config.json").read_text())
    for name, figures in stages:
        if name == "warm-up":
            continue
        if "decode" in name:
            again = figures["computed_tokens"] - figures["generated_tokens"]
            prompts = figures["generated_tokens"] // work.decoded
            allowed = prompts * TOKENS_AFTER_SNAPSHOT if is_recurrent else 0
            context.require(again <= allowed, f"{folder.name}: {name} computed {again} tokens of its prompts again")
        tokens = figures["generated_tokens" if "decode" in name else "computed_tokens"]
        speeds.setdefault(name, []).append((work.batches[1] if name == "sweep" else tokens) / figures["seconds"])
    return {name: statistics.median(values) for name, values in speeds.items()}


def record_transformers(context: Context, name: str, model: Any, work: Workload) -> None:  # noqa: ANN401
    speeds = time_transformers(context, model, work)
    context.record(f"{name} in transformers", {stage: rounded(speed) for stage, speed in speeds.items()})


def record_hearsay(context: Context, folder: Path, work: Workload, precision: str = "auto") -> dict[str, float]:
    label = f"{folder.name} at {precision}"
    speeds = time_hearsay(context, folder, work, precision)
    context.record(label, {stage: rounded(speed) for stage, speed in speeds.items()})
    # Tracing slows launches, so it gets a run of its own.
    if context.profile:
        with profile.recording(context) as trace:
            stages = replay(context, folder, replace(work, decoded=16), precision)
        profile.report(context, label, trace, stages)
    return speeds
