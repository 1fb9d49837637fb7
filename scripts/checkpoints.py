"""Small random checkpoints of the twelve sweep models, saved by Python transformers.

Each keeps its model's architecture, head size, grouping of heads, RoPE settings and tensor names, and
spells its config as transformers 4 did. Widths, depths, windows and the vocabulary are cut down.
"""

import json
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

Config = dict[str, Any]

TEMPLATE = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
SMALL: Config = {"intermediate_size": 96, "num_hidden_layers": 2, "rms_norm_eps": 1e-5}


def heads(query: int, kv: int, hidden: int | None = None, dim: int = 128) -> Config:
    """With no `hidden`, the heads fill the hidden size, and the config does not state their size."""
    sizes = {"hidden_size": query * dim} if hidden is None else {"hidden_size": hidden, "head_dim": dim}
    return {**SMALL, "num_attention_heads": query, "num_key_value_heads": kv, **sizes}


def llama3(factor: float) -> Config:
    scaling = {"rope_type": "llama3", "factor": factor, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    scaling["original_max_position_embeddings"] = 8192
    return {"rope_theta": 5e5, "rope_scaling": scaling, "max_position_embeddings": 131072}


QWEN: Config = {"rope_theta": 1e6, "rms_norm_eps": 1e-6, "use_sliding_window": False, "sliding_window": None}
TIED: Config = {"tie_word_embeddings": True}
GEMMA_TEXT: Config = {
    "model_type": "gemma3_text",
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 7,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "query_pre_attn_scalar": 168,
    "sliding_window": 50,
    "rope_scaling": {"rope_type": "linear", "factor": 8.0},
}
GEMMA_VISION: Config = {
    "model_type": "siglip_vision_model",
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
}
GRANITE: Config = {
    "embedding_multiplier": 12.0,
    "residual_multiplier": 0.22,
    "attention_multiplier": 0.0078125,
    "logits_scaling": 16.0,
}
EXPERTS: Config = {"num_experts": 16, "num_experts_per_tok": 8, "moe_intermediate_size": 64, "norm_topk_prob": True}
NO_ROPE: Config = {"num_hidden_layers": 4, "no_rope_layers": [1, 1, 1, 0], "rope_theta": 5e6}

ROSTER: dict[str, Config] = {
    "qwen3-1.7b": {"model_type": "qwen3", **heads(2, 1, 64), **QWEN, **TIED},
    "smollm3-3b": {"model_type": "smollm3", **heads(4, 1), **NO_ROPE, **TIED},
    "llama-3.2-3b": {"model_type": "llama", **heads(3, 1), **llama3(32.0), **TIED},
    "qwen2.5-7b": {"model_type": "qwen2", **heads(7, 1), **QWEN, "sliding_window": 50, "max_window_layers": 0},
    "llama-3.1-8b": {"model_type": "llama", **heads(4, 1), **llama3(8.0)},
    "granite-3.3-8b": {"model_type": "granite", **heads(4, 1), **GRANITE, "rope_theta": 1e7, **TIED},
    "gemma-3-12b": {"model_type": "gemma3", "text_config": GEMMA_TEXT, "vision_config": GEMMA_VISION},
    "olmo-2-13b": {"model_type": "olmo2", **heads(2, 2), "rope_theta": 5e5},
    "phi-4": {"model_type": "phi3", **heads(4, 1), "rope_theta": 2.5e5, "sliding_window": None},
    "mistral-small-24b": {"model_type": "mistral", **heads(8, 2, 96), "rope_theta": 1e8, "sliding_window": None},
    "qwen3-30b-a3b": {"model_type": "qwen3_moe", **heads(8, 1, 128), **QWEN, **EXPERTS, "rope_theta": 1e7},
    "qwen3-32b": {"model_type": "qwen3", **heads(8, 1, 96), **QWEN},
}

# Variations that no model of the roster has.
OTHERS: dict[str, Config] = {
    "gemma-text-only": GEMMA_TEXT,
    "mistral-windowed": {"model_type": "mistral", **heads(2, 1, 64, dim=64), "sliding_window": 50},
    "partly-sparse": {**ROSTER["qwen3-30b-a3b"], "norm_topk_prob": False, "mlp_only_layers": [0]},
}


def byte_tokenizer() -> PreTrainedTokenizerFast:
    vocab = {symbol: index for index, symbol in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}
    inner = Tokenizer(models.BPE(vocab, []))
    inner.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    inner.decoder = decoders.ByteLevel()
    inner.add_special_tokens(["<|start|>", "<|end|>"])
    return PreTrainedTokenizerFast(tokenizer_object=inner, eos_token="<|end|>", chat_template=TEMPLATE)


def write_config(folder: Path, config: Config, tokenizer: PreTrainedTokenizerFast) -> None:
    tokens = {"vocab_size": len(tokenizer), "pad_token_id": None, "bos_token_id": None}
    tokens |= {"max_position_embeddings": 4096, "eos_token_id": tokenizer.eos_token_id}
    nested = "text_config" in config
    full = {**config, "text_config": tokens | config["text_config"]} if nested else tokens | config
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(full))
    tokenizer.save_pretrained(folder)


def build(
    folder: Path, config: Config, tokenizer: PreTrainedTokenizerFast, dtype: torch.dtype = torch.float32
) -> torch.nn.Module:
    """A model whose weights are exact in bf16, and large enough that every part of it matters."""
    write_config(folder, config, tokenizer)
    torch.manual_seed(0)
    model: torch.nn.Module = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder), dtype=dtype)
    for name, weight in model.named_parameters():
        if weight.dim() > 1:
            weight.data.normal_(std=1.2 / weight.shape[-1] ** 0.5)
        else:
            weight.data += torch.randn_like(weight) * (0.3 if name.endswith("bias") else 0.2)
        weight.data = weight.data.bfloat16().to(dtype)
    return model.eval()


def make_talker(model: torch.nn.Module, tokenizer: PreTrainedTokenizerFast) -> None:
    """Makes it a simulator whose every turn is well formed: each token of its line all but dictates the next."""
    weights = {name: weight.data for name, weight in model.named_parameters()}
    for name, weight in weights.items():
        weight *= 0.0 if "o_proj" in name or "down_proj" in name else 1.0
    for line in ['(nod):"Hi.<|end|>', "\nH"]:
        tokens = tokenizer.encode(line)
        weights["lm_head.weight"][tokens[1:]] += 3 * weights["model.embed_tokens.weight"][tokens[:-1]]


def build_talker(folder: Path, tokenizer: PreTrainedTokenizerFast) -> None:
    model: Any = build(folder, {"model_type": "llama", **heads(1, 1)}, tokenizer)
    make_talker(model, tokenizer)
    model.save_pretrained(folder)
