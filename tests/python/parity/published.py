"""Checks that hearsay accepts real models at their full size, and that it plans the same memory before their download.

Python transformers lists each model's tensors from its config.json. They are written as a sparse file, which takes no
disk, and of which hearsay reads only the header. With no argument, the configs of `full` are downloaded.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from transformers import AutoConfig

from tests.python.binary import Json, argument_parser, output
from tests.python.fixtures.checkpoints import byte_tokenizer, model_class

SIZES = {"U8": 1, "BF16": 2}


def tensors(folder: Path) -> dict[str, tuple[str, list[int]]]:
    """Returns each tensor's format and shape."""
    settings = json.loads((folder / "config.json").read_text())
    with torch.device("meta"):
        model: Any = model_class(settings).from_config(AutoConfig.from_pretrained(folder))
    is_packed = settings.get("quantization_config", {}).get("quant_method") == "mxfp4"
    listed = {}
    for name, tensor in model.state_dict().items():
        if is_packed and tensor.dim() == 3:
            experts, inputs, outputs = tensor.shape
            listed[f"{name}_blocks"] = ("U8", [experts, outputs, inputs // 32, 16])
            listed[f"{name}_scales"] = ("U8", [experts, outputs, inputs // 32])
        elif name not in model.all_tied_weights_keys:
            listed[name] = ("BF16", list(tensor.shape))
    return listed


def write_sparse(path: Path, listed: dict[str, tuple[str, list[int]]]) -> None:
    header, end = {}, 0
    for name, (dtype, shape) in listed.items():
        start, end = end, end + SIZES[dtype] * torch.Size(shape).numel()
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(file.tell() + end)


def plans(hearsay: str, *models: object) -> list[Json]:
    flags = [flag for model in models for flag in ("--model", model)]
    printed = output(hearsay, "run", "full", "--limit", 1, "--dry-run", "--json", *flags)
    estimates: list[Json] = json.loads(printed)["estimate"]["models"]
    return estimates


def memory_on_gpu(model: Json) -> Json | None:
    plan = model["on_gpu"]
    return {key: plan[key] for key in ("memory_bytes", "kv_tokens")} if plan["kv_tokens"] else None


def check(hearsay: str, root: Path, name: str, config: str) -> bool:
    folder = root / name
    byte_tokenizer().save_pretrained(folder)
    shutil.copy(config, folder / "config.json")
    write_sparse(folder / "model.safetensors", tensors(folder))
    planned = {model["name"]: memory_on_gpu(model) for model in plans(hearsay, name, folder)}
    from_files, before = planned[str(folder)], planned[name]
    print(f"{name:18} from its files: {from_files}; before its download: {before}")
    return from_files is not None and before in (None, from_files)


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("configs", nargs="*", metavar="NAME=FILE", help="a known model and its config.json")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        configs = dict(pair.split("=", 1) for pair in args.configs)
        if not configs:
            repos = {
                model["name"]: model["repo"] for model in json.loads(output(args.hearsay, "models", "list", "--json"))
            }
            names = [model["name"] for model in plans(args.hearsay)]
            configs = {name: hf_hub_download(repos[name], "config.json") for name in names}
        os.environ["HF_HUB_CACHE"] = str(Path(root, "hub"))
        passed = [check(args.hearsay, Path(root), name, config) for name, config in configs.items()]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
