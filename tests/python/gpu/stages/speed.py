"""Times hearsay beside transformers on random models of real shapes, and against the card's measured peaks.

hearsay is timed by the wall clock, from a request's text to its reply's. transformers is given tokens, in batches
that need no padding. Each figure is a median.
"""

import json
import shutil
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import torch
from transformers import DynamicCache

from tests.python.binary import Json, user
from tests.python.gpu import profile
from tests.python.gpu.context import Context, rounded
from tests.python.gpu.models import config_of, llama_8b, random_model, release_memory
from tests.python.gpu.stages.accuracy import random_letters

TEMPLATE_TOKENS = 19
# As in a real sweep, each example is read for three rotations of its options, and for a free-text answer.
EVIDENCE_TOKENS = 600
OPTION_TOKENS = 40
ROTATIONS = 3
ANSWER_TOKENS = 64
# This is a quarter of Qwen3-30B-A3B's layers, so that its weights can be written and read within the time-out.
EXPERT_LAYERS = 12


@dataclass(frozen=True)
class Workload:
    prompt: int = 1000
    decoded: int = 128
    batches: tuple[int, int] = (64, 256)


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


def peaks(context: Context) -> tuple[float, float]:
    """Returns the FLOP/s of large bf16 matrix products, and the bytes/s of large copies.

    The products run for long enough that the card's power limit takes effect.
    """
    size, rounds = (256, 2) if context.is_rehearsal else (16384, 40)
    square = torch.randn(size, size, dtype=torch.bfloat16, device=context.torch_device)
    target = torch.empty_like(square)
    products = median_seconds(context, lambda: [torch.mm(square, square.T, out=target) for _ in range(rounds)])
    copies = median_seconds(context, lambda: [target.copy_(square) for _ in range(rounds)])
    return rounds * 2 * size**3 / products, rounds * 2 * square.nbytes / copies


def time_transformers(context: Context, model: Any, work: Workload) -> dict[str, float]:  # noqa: ANN401
    config = model.config
    device = context.torch_device
    rows = work.batches[0]

    def tokens(*shape: int) -> torch.Tensor:
        return torch.randint(128, shape, device=device)

    def read(rows: int, length: int) -> None:
        for start in range(0, rows, 16):
            model(tokens(min(16, rows - start), length), logits_to_keep=1, use_cache=False)

    def decode(rows: int) -> float:
        cache = DynamicCache(config=config)
        shape = (rows, config.num_key_value_heads, work.prompt, config.head_dim)
        for layer in range(config.num_hidden_layers):
            cache.update(*(torch.randn(shape, dtype=torch.bfloat16, device=device) for _ in "kv"), layer)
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
    """Returns each stage's name and hearsay's metrics for it. The first stage warms up."""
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
    # The decoding stages find their prompts in the KV cache, so that every step decodes.
    for batch in work.batches:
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
    speeds: dict[str, list[float]] = {}
    for name, figures in replay(context, folder, work, precision)[1:]:
        if "decode" in name:
            assert figures["computed_tokens"] == figures["generated_tokens"], "a prompt had left the KV cache"
        done_work = work.batches[1] if name == "sweep" else figures["computed_tokens"]
        speeds.setdefault(name, []).append(done_work / figures["seconds"])
    return {name: statistics.median(values) for name, values in speeds.items()}


def costs(model: Any, work: Workload) -> tuple[float, float, float]:  # noqa: ANN401
    """Returns the FLOPs per prompt token, the bytes of weights read per step, and the KV bytes per decoded token."""
    config = model.config
    in_layers = dict(model.model.layers.named_parameters())
    of_experts = sum(weight.numel() for name, weight in in_layers.items() if ".experts." in name)
    unused = of_experts * (1 - config.num_experts_per_tok / config.num_experts) if of_experts else 0
    weights = sum(weight.numel() for weight in in_layers.values())
    per_head = config.num_hidden_layers * config.head_dim
    flops = 2 * (weights - unused) + 2 * per_head * config.num_attention_heads * work.prompt
    kv_bytes = 4 * per_head * config.num_key_value_heads * (work.prompt + work.decoded / 2)
    return flops, 2 * (weights + model.lm_head.weight.numel()), kv_bytes


def mixture(context: Context) -> tuple[Path, Any]:
    folder = context.work / "qwen3-30b-a3b"
    model, _ = random_model(context, folder, config_of(context, folder.name, EXPERT_LAYERS, 151936), torch.bfloat16)
    model.save_pretrained(folder)
    return folder, model


def run(context: Context) -> None:
    work = Workload(100, 4, (2, 4)) if context.is_rehearsal else Workload()
    flops, bandwidth = peaks(context)
    context.record("peaks", {"tflops": rounded(flops / 1e12), "gb_per_second": rounded(bandwidth / 1e9)})
    for build, precisions in [(llama_8b, ["auto"]), (mixture, ["auto", "q8"])]:
        folder, model = build(context)
        theirs = time_transformers(context, model, work)
        token_flops, weight_bytes, kv_bytes = costs(model, work)
        del model
        release_memory(context)
        context.record(f"{folder.name} in transformers", {name: rounded(speed) for name, speed in theirs.items()})
        for precision in precisions:
            ours = time_hearsay(context, folder, work, precision)
            context.record(f"{folder.name} at {precision}", {name: rounded(speed) for name, speed in ours.items()})
            if precision == "auto":
                shares = {"prefill": ours["prefill"] * token_flops / flops}
                for batch in work.batches:
                    shares[f"decode_{batch}"] = ours[f"decode_{batch}"] * (weight_bytes / batch + kv_bytes) / bandwidth
                context.record(
                    f"{folder.name} as a share of the peak", {name: rounded(s) for name, s in shares.items()}
                )
            # Tracing slows launches, so it gets a run of its own.
            if context.profile:
                with profile.recording(context) as trace:
                    stages = replay(context, folder, replace(work, decoded=16), precision)
                profile.report(context, f"{folder.name} at {precision}", trace, stages)
        shutil.rmtree(folder)
