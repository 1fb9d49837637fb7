"""Builds random checkpoints with the widths of real models."""

import gc
import random
import string
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models
from transformers import PreTrainedTokenizerFast
from transformers.utils import logging

from tests.python.fixtures import quantised
from tests.python.fixtures.checkpoints import ALL_MODELS, TEMPLATE, Config, build
from tests.python.gpu.context import Context

logging.disable_progress_bar()
logging.set_verbosity_error()

SPECIAL_TOKENS = ["<|start|>", "<|end|>", "<|unknown|>"]
ASCII = 128
# This vocabulary size is odd, as some real ones are, so that rows of logits are not aligned.
SMALL_VOCAB = 4099

# Each entry has the hidden size, the MLP's size, the numbers of query heads and KV heads, and the size of a head.
WIDTHS = {
    "qwen3-1.7b": (2048, 6144, 16, 8, 128),
    "smollm3-3b": (2048, 11008, 16, 4, 128),
    "llama-3.2-3b": (3072, 8192, 24, 8, 128),
    "qwen2.5-7b": (3584, 18944, 28, 4, 128),
    "llama-3.1-8b": (4096, 14336, 32, 8, 128),
    "granite-3.3-8b": (4096, 12800, 32, 8, 128),
    "gemma-3-12b": (3840, 15360, 16, 8, 256),
    "olmo-2-13b": (5120, 13824, 40, 40, 128),
    "phi-4": (5120, 17920, 40, 10, 128),
    "mistral-small-24b": (5120, 32768, 32, 8, 128),
    "qwen3-30b-a3b": (2048, 6144, 32, 4, 128),
    "qwen3-32b": (5120, 25600, 64, 8, 128),
    "gemma-4-12b": (3840, 15360, 16, 8, 256),
    "gemma-4-26b-a4b": (2816, 2112, 16, 8, 256),
    "gpt-oss-20b": (2880, 2880, 64, 8, 64),
    "qwen3.8-27b": (5120, 17408, 24, 4, 256),
    "qwen3.6-35b-a3b": (2048, 512, 16, 2, 256),
    "olmo-3.1-32b": (5120, 27648, 40, 8, 128),
    "ministral-3-14b": (5120, 16384, 32, 8, 128),
    # These are the widths of SmolLM2-360M, which cover a head size of 64.
    "mistral-windowed": (960, 2560, 15, 5, 64),
}
WIDTH_KEYS = ["hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads", "head_dim"]
WINDOWED: Config = {"sliding_window": 1024, "layer_types": ["sliding_attention", "full_attention"]}
RECURRENT: Config = {"layer_types": ["linear_attention", "full_attention"], "linear_num_key_heads": 16}
ADJUSTMENTS: dict[str, Config] = {
    "smollm3-3b": {"no_rope_layers": [1, 0]},
    "gemma-3-12b": WINDOWED,
    "gemma-4-12b": WINDOWED,
    "gemma-4-26b-a4b": WINDOWED | {"num_global_key_value_heads": 2, "moe_intermediate_size": 704},
    "gpt-oss-20b": {"sliding_window": 128},
    "qwen3.8-27b": RECURRENT | {"linear_num_value_heads": 48},
    "qwen3.6-35b-a3b": RECURRENT | {"linear_num_value_heads": 32, "num_experts": 64, "moe_intermediate_size": 512},
    "olmo-3.1-32b": WINDOWED,
    "qwen3-30b-a3b": {"num_experts": 128, "moe_intermediate_size": 768},
}


def config_of(context: Context, name: str, layers: int = 2, vocab: int = SMALL_VOCAB) -> Config:
    """Returns a model's config with its real widths, or with toy widths in a rehearsal."""
    small = ALL_MODELS[name]
    config: Config = small.get("text_config", small) | {"vocab_size": SMALL_VOCAB, "max_position_embeddings": 32768}
    # The bundle's version of transformers ignores this setting, and always uses the published value.
    if "swiglu_limit" in config:
        config["swiglu_limit"] = 7.0
    if context.is_rehearsal:
        return config
    config |= dict(zip(WIDTH_KEYS, WIDTHS[name], strict=True)) | ADJUSTMENTS.get(name, {})
    return config | {"num_hidden_layers": layers, "vocab_size": vocab}


def character_tokenizer(size: int) -> PreTrainedTokenizerFast:
    """Every token is one character, so a reply's tokens can be recovered from its text."""
    symbols = [*map(chr, range(ASCII)), *SPECIAL_TOKENS]
    symbols += map(chr, range(0x20000, 0x20000 + size - len(symbols)))
    vocab = {symbol: index for index, symbol in enumerate(symbols)}
    inner = Tokenizer(models.BPE(vocab, [], unk_token=SPECIAL_TOKENS[2]))
    inner.decoder = decoders.Fuse()
    inner.add_special_tokens(SPECIAL_TOKENS)
    return PreTrainedTokenizerFast(tokenizer_object=inner, eos_token="<|end|>", chat_template=TEMPLATE)


def random_model(context: Context, folder: Path, config: Config, dtype: torch.dtype) -> tuple[Any, Any]:
    """Returns a model on the device and its tokenizer. The model never prefers a special token, which has no text."""
    tokenizer = character_tokenizer(config["vocab_size"])
    with torch.device(context.torch_device):
        model: Any = build(folder, config, tokenizer, dtype)
    model.requires_grad_(False)
    model.lm_head.weight.data[ASCII : ASCII + len(SPECIAL_TOKENS)] /= 16
    return model, tokenizer


def save(model: Any, folder: Path, as_mxfp4: bool) -> None:  # noqa: ANN401
    """Saves a model. With `as_mxfp4`, its experts are first given random weights in that format."""
    if not as_mxfp4:
        model.save_pretrained(folder)
        return
    stored: quantised.Tensors = {}
    for name, weight in model.named_parameters():
        parts = {name: weight.data}
        if ".experts." in name and name.endswith("_proj"):
            with weight.device:
                parts, weight.data = quantised.as_mxfp4(name, weight)
        stored |= parts
    save_file(stored, folder / "model.safetensors")
    quantised.declare(folder, {"quant_method": "mxfp4"})


def random_letters(length: int, seed: int) -> str:
    return "".join(random.Random(seed).choices(string.ascii_letters, k=length))


def llama_8b(context: Context) -> tuple[Path, Any]:
    """Returns the folder and the model that the drift and speed stages use. The weights are saved once for both."""
    folder = context.work / "llama-3.1-8b"
    model, _ = random_model(context, folder, config_of(context, folder.name, 32, 128256), torch.bfloat16)
    # Its logits then have a standard deviation of about 2.5, as a trained model's do.
    model.lm_head.weight.data *= 2
    if not (folder / "saved").exists():
        model.save_pretrained(folder)
        (folder / "saved").touch()
    return folder, model


def release_memory(context: Context) -> None:
    """Frees the device memory that PyTorch no longer uses, so that hearsay can have it."""
    gc.collect()
    if not context.is_rehearsal:
        (torch.mps if context.device == "metal" else torch.cuda).empty_cache()
