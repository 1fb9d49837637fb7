"""Compares hearsay's default precision with PyTorch in f32, for every architecture, in prefill and in decoding.

An error is the root mean square of the differences in log-probability at one position. hearsay's worst error must be
within twice PyTorch's worst error in bf16, and its median error within twice PyTorch's median.

In a mixture of experts, rounding sometimes changes a token's last expert, which causes several times the usual
error. PyTorch's worst error is then taken over more positions, so that it includes such changes too.
"""

import copy
import json
import os
import shutil
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch

from tests.python.binary import Json, infer, user
from tests.python.gpu.context import Context, rounded
from tests.python.gpu.models import (
    ASCII,
    SMALL_VOCAB,
    WIDTHS,
    config_of,
    random_letters,
    random_model,
    release_memory,
    save,
)

ALLOWED_RATIO = 2.0
DECODE_STEPS = 12
POSITIONS_FOR_EXPERTS = 256
CHOICES = [chr(code) for code in range(ASCII)]
QUANTISED = [("llama-3.1-8b", "q8"), ("qwen3-30b-a3b", "q8"), ("gpt-oss-20b", "mxfp4")]
REAL_VOCABS = {"qwen3-1.7b": 151936}

# transformers changes global settings while it builds a model.
TORCH_LOCK = threading.Lock()


def prompts(context: Context) -> list[str]:
    """The prompts end before, at and after a page boundary, share prefixes, and exceed a window and a prefill step."""
    long = random_letters(1300, 0)
    texts = [
        random_letters(1, 1),
        random_letters(12, 2),
        random_letters(13, 3),
        long[:70] + "!",
        long[:301] + "?",
        random_letters(700, 4),
    ]
    return texts if context.device == "cpu" else [*texts, long, random_letters(4500, 5)]


def round_to_q8(model: torch.nn.Module) -> None:
    for weight in model.parameters():
        if weight.dim() > 1:
            blocks = weight.data.float().reshape(-1, 32)
            scales = blocks.abs().amax(1, keepdim=True) / 127
            weight.data.copy_(((blocks / scales).round() * scales).reshape(weight.shape))


def ask_hearsay(context: Context, folder: Path, precision: str) -> tuple[torch.Tensor, list[str], Json]:
    """Returns the log-probabilities as [prompt, position, choice], each prompt's greedy reply, and the statistics.

    A request finds all but its last token in the KV cache, so each position after the first is a decoding step.
    """
    chats = [user(text) for text in prompts(context)]
    requests: list[Json] = [
        {"messages": chat, "reply_start": random_letters(DECODE_STEPS, 9)[:position], "choices": CHOICES}
        for position in range(DECODE_STEPS + 1)
        for chat in chats
    ]
    requests += [{"messages": chat, "max_tokens": DECODE_STEPS, "ignore_eos": True} for chat in chats]
    stats = folder / "stats.json"
    flags = ["--device", context.device, "--precision", precision, "--max-batch", str(len(chats))]
    replies = infer(context.hearsay, folder, requests, *flags, "--kv-tokens", "65536", "--stats", str(stats))
    logprobs = torch.tensor([reply["logprobs"] for reply in replies[: -len(chats)]])
    logprobs = logprobs.reshape(DECODE_STEPS + 1, len(chats), -1).transpose(0, 1)
    return logprobs, [reply["text"] for reply in replies[-len(chats) :]], json.loads(stats.read_text())


def logprobs_at_end(model: torch.nn.Module, ids: list[int], positions: int) -> torch.Tensor:
    tokens = torch.tensor([ids], device=next(model.parameters()).device)
    return model(tokens, logits_to_keep=positions).logits[0].float().log_softmax(-1).cpu()


def ask_pytorch(model: torch.nn.Module, sequences: list[list[int]]) -> torch.Tensor:
    """Returns the log-probabilities at the compared positions, as [sequence, position, token]."""
    return torch.stack([logprobs_at_end(model, ids, DECODE_STEPS + 1) for ids in sequences])


def errors(logprobs: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
    return (logprobs[..., :ASCII] - expected[..., :ASCII]).square().mean(-1).sqrt()


def distinct_prefixes(sequences: list[list[int]]) -> int:
    ordered = sorted(sequences)
    shared = (len(os.path.commonprefix([a, b])) for a, b in zip(ordered, ordered[1:], strict=False))
    return sum(map(len, ordered)) - sum(shared)


def compare(context: Context, name: str, precision: str = "auto") -> Json:
    """Returns one model's errors. The key `beyond` lists the names of those that are too large."""
    folder = Path(tempfile.mkdtemp(dir=context.work))
    with TORCH_LOCK:
        config = config_of(context, name, vocab=REAL_VOCABS.get(name, SMALL_VOCAB))
        f32_model, tokenizer = random_model(context, folder, config, torch.float32)
        f32_model.set_experts_implementation("eager")
        bf16_model: Any = copy.deepcopy(f32_model)
        # RoPE's frequencies are buffers, and stay in f32 as they do when transformers loads a model at bf16.
        for weight in bf16_model.parameters():
            weight.data = weight.data.bfloat16()
        save(bf16_model, folder, as_mxfp4=precision == "mxfp4")
        f32_model.load_state_dict(bf16_model.state_dict())
    ours, texts, stats = ask_hearsay(context, folder, "q8" if precision == "q8" else "auto")
    shutil.rmtree(folder)

    def encode(text: str, reply: str) -> list[int]:
        prompt = tokenizer.apply_chat_template(user(text), add_generation_prompt=True, tokenize=False)
        return list(tokenizer.encode(prompt + reply, add_special_tokens=False))

    forced = [encode(text, random_letters(DECODE_STEPS, 9)) for text in prompts(context)]
    generated = [encode(text, reply) for text, reply in zip(prompts(context), texts, strict=True)]
    with TORCH_LOCK:
        if precision == "q8":
            round_to_q8(bf16_model)
        expected = ask_pytorch(f32_model, forced)
        their_median = errors(ask_pytorch(bf16_model, forced), expected).median()
        positions = POSITIONS_FOR_EXPERTS if config.keys() & {"num_experts", "num_local_experts"} else DECODE_STEPS + 1
        bf16_tail, expected_tail = (
            torch.cat([logprobs_at_end(model, ids, positions) for ids in forced]) for model in [bf16_model, f32_model]
        )
        after_ours = ask_pytorch(f32_model, generated)[:, :-1]
        del f32_model, bf16_model
        release_memory(context)

    our_errors = errors(ours, expected)
    their_worst = errors(bf16_tail, expected_tail).max()
    chosen = after_ours.gather(-1, torch.tensor([ids[-DECODE_STEPS:] for ids in generated])[..., None])[..., 0]
    # Each pair has hearsay's error, and the error of PyTorch in bf16 that sets its limit.
    pairs = {
        "prefill": (our_errors[:, 0].max(), their_worst),
        "decode": (our_errors[:, 1:].max(), their_worst),
        "median": (our_errors.median(), their_median),
        # A greedy token's shortfall from the likeliest token is compared with the largest error in any one token.
        "greedy": ((after_ours.amax(-1) - chosen).max(), (bf16_tail - expected_tail).abs().max()),
    }
    beyond = [figure for figure, (error, allowed) in pairs.items() if not error <= ALLOWED_RATIO * allowed]
    computed = stats["tokens"]["prompt"] - stats["tokens"]["reused"]
    # A recurrent model computes a few tokens again wherever it has no snapshot.
    is_recurrent = "linear_num_key_heads" in config
    context.require(
        is_recurrent or computed == distinct_prefixes(forced) + len(forced), f"{name}: not every position was decoded"
    )
    context.require(all(len(text) == DECODE_STEPS for text in texts), f"{name}: a reply has the wrong length")
    figures = {figure: [rounded(float(error)) for error in pair] for figure, pair in pairs.items()}
    return figures | {"beyond": beyond, "backend": stats["backend"]}


def run(context: Context) -> None:
    cases = [(name, "auto") for name in WIDTHS] + QUANTISED
    with ThreadPoolExecutor(1 if context.is_rehearsal else 4) as pool:
        for (name, precision), figures in zip(
            cases, pool.map(lambda case: compare(context, *case), cases), strict=True
        ):
            label = name if precision == "auto" else f"{name} at {precision}"
            context.require_all_kernels(figures.pop("backend"))
            context.require(not figures["beyond"], f"{label} is too far from f32 in {', '.join(figures['beyond'])}")
            context.record(label, figures)
