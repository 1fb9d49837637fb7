"""Writes tiny checkpoints for check.py, with the standard library alone. Each token is one byte."""

import json
import math
import random
import struct
from itertools import pairwise
from pathlib import Path

from tests.python.binary import Json

HIDDEN = 128
HEAD_DIM = 64
QUERY_HEADS = 2
INTERMEDIATE = 256
EXPERTS = 4
EXPERT_WIDTH = 64
START = 256
END = 257
VOCAB = 258
TEMPLATE = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)

# Prompts have many byte tokens, so one layer has a sliding window to save time. The other layer has full attention,
# so that every token can affect a verdict.
TWO_LAYERS = {"num_hidden_layers": 2, "layer_types": ["sliding_attention", "full_attention"], "sliding_window": 48}

# A tensor's name maps to its shape and its values in row-major order.
Tensors = dict[str, tuple[list[int], list[float]]]


def tokenizer() -> Json:
    """A byte-level tokenizer spells the bytes that do not print as the characters from U+0100 on."""
    unprintable = [byte for byte in range(256) if byte == ord(" ") or not chr(byte).isprintable()]
    vocab = {chr(256 + unprintable.index(byte) if byte in unprintable else byte): byte for byte in range(256)}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    flags = {"special": True, "single_word": False, "lstrip": False, "rstrip": False, "normalized": False}
    return {
        "version": "1.0",
        "added_tokens": [{"id": START, "content": "<|start|>", **flags}, {"id": END, "content": "<|end|>", **flags}],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": vocab, "merges": []},
    }


def layer_shapes(has_experts: bool) -> dict[str, list[int]]:
    shapes = {"input_layernorm": [HIDDEN], "post_attention_layernorm": [HIDDEN]}
    shapes |= {"self_attn.q_proj": [QUERY_HEADS * HEAD_DIM, HIDDEN], "self_attn.k_proj": [HEAD_DIM, HIDDEN]}
    shapes |= {"self_attn.o_proj": [HIDDEN, QUERY_HEADS * HEAD_DIM], "self_attn.v_proj": [HEAD_DIM, HIDDEN]}
    mlps = {"mlp": INTERMEDIATE}
    if has_experts:
        shapes |= {"self_attn.q_norm": [HEAD_DIM], "self_attn.k_norm": [HEAD_DIM], "mlp.gate": [EXPERTS, HIDDEN]}
        mlps = {f"mlp.experts.{expert}": EXPERT_WIDTH for expert in range(EXPERTS)}
    for mlp, width in mlps.items():
        shapes |= {f"{mlp}.{part}_proj": [width, HIDDEN] for part in ["gate", "up"]}
        shapes[f"{mlp}.down_proj"] = [HIDDEN, width]
    return shapes


def random_tensors(layers: int, has_experts: bool) -> Tensors:
    shapes = {"model.embed_tokens": [VOCAB, HIDDEN], "lm_head": [VOCAB, HIDDEN], "model.norm": [HIDDEN]}
    for layer in range(layers):
        shapes |= {f"model.layers.{layer}.{name}": shape for name, shape in layer_shapes(has_experts).items()}
    rng = random.Random(1)
    tensors = {}
    for name, shape in shapes.items():
        mean, deviation = (1.0, 0.1) if len(shape) == 1 else (0.0, 1.2 / math.sqrt(shape[1]))
        # Large queries make attention sharp, so that verdicts differ from one prompt to the next.
        deviation *= 3 if name.endswith("q_proj") else 1
        tensors[name] = (shape, [rng.gauss(mean, deviation) for _ in range(math.prod(shape))])
    return tensors


def save(folder: Path, tensors: Tensors, config: Json) -> None:
    header = {}
    data = b""
    for name, (shape, values) in tensors.items():
        # The upper half of an f32 is a bf16.
        halves = memoryview(struct.pack(f"<{len(values)}f", *values)).cast("H")[1::2].tobytes()
        offsets = [len(data), len(data) + len(halves)]
        header[f"{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": offsets}
        data += halves
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    sizes = {"hidden_size": HIDDEN, "intermediate_size": INTERMEDIATE, "vocab_size": VOCAB, "head_dim": HEAD_DIM}
    sizes |= {"num_attention_heads": QUERY_HEADS, "num_key_value_heads": 1, "max_position_embeddings": 16384}
    files = {
        "config.json": {**sizes, "eos_token_id": END, "tie_word_embeddings": False, **config},
        "tokenizer.json": tokenizer(),
        "tokenizer_config.json": {"chat_template": TEMPLATE, "eos_token": "<|end|>"},
    }
    folder.mkdir()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))


def write_dense(folder: Path) -> None:
    save(folder, random_tensors(2, False), {"model_type": "mistral", **TWO_LAYERS})


def write_mixture(folder: Path) -> None:
    experts = {"num_experts": EXPERTS, "num_experts_per_tok": 2, "moe_intermediate_size": EXPERT_WIDTH}
    save(folder, random_tensors(2, True), {"model_type": "qwen3_moe", "norm_topk_prob": True, **experts, **TWO_LAYERS})


def write_simulator(folder: Path) -> None:
    """Writes a model whose one layer adds nothing, and whose head maps each token of a well-formed turn to the next."""
    tensors = random_tensors(1, False)
    for name in ["model.layers.0.self_attn.o_proj", "model.layers.0.mlp.down_proj"]:
        shape, values = tensors[name]
        tensors[name] = (shape, [0.0] * len(values))
    embedding = tensors["model.embed_tokens"][1]
    head = tensors["lm_head"][1]
    for token, successor in [*pairwise([*b'(nod):"Hi.', END]), (ord("\n"), ord("H"))]:
        for column in range(HIDDEN):
            head[successor * HIDDEN + column] += 3 * embedding[token * HIDDEN + column]
    save(folder, tensors, {"model_type": "mistral", "num_hidden_layers": 1, "sliding_window": 16})
