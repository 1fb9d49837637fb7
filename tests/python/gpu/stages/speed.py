"""Times a model of Llama-3.1-8B's shape beside transformers, and against the card's measured peaks."""

from typing import Any

import torch

from tests.python.gpu.context import Context, rounded
from tests.python.gpu.models import llama_8b, release_memory
from tests.python.gpu.timing import Workload, median_seconds, record_hearsay, record_transformers, workload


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


def costs(model: Any, work: Workload) -> tuple[float, float, float]:  # noqa: ANN401
    """Returns the FLOPs per prompt token, the bytes of weights read per step, and the KV bytes per decoded token."""
    config = model.config
    weights = sum(weight.numel() for weight in model.model.layers.parameters())
    per_head = config.num_hidden_layers * config.head_dim
    flops = 2 * weights + 2 * per_head * config.num_attention_heads * work.prompt
    kv_bytes = 4 * per_head * config.num_key_value_heads * (work.prompt + work.decoded / 2)
    return flops, 2 * (weights + model.lm_head.weight.numel()), kv_bytes


def run(context: Context) -> None:
    work = workload(context)
    flops, bandwidth = peaks(context)
    context.record("peaks", {"tflops": rounded(flops / 1e12), "gb_per_second": rounded(bandwidth / 1e9)})
    folder, model = llama_8b(context)
    record_transformers(context, folder.name, model, work)
    token_flops, weight_bytes, kv_bytes = costs(model, work)
    del model
    release_memory(context)
    speeds = record_hearsay(context, folder, work)
    shares = {"prefill": speeds["prefill"] * token_flops / flops}
    for batch in work.batches:
        shares[f"decode_{batch}"] = speeds[f"decode_{batch}"] * (weight_bytes / batch + kv_bytes) / bandwidth
    context.record("shares of the peaks", {name: rounded(share) for name, share in shares.items()})
