"""The whole GPU check, with no network and no weights: kernels, every architecture, then speed.

Usage: gpu.py HEARSAY [DEVICE]

It needs torch, transformers and 17 GB of temporary disk. The device `cpu` rehearses it on a toy model.
"""

import json
import random
import string
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM

sys.path.insert(0, str(Path(__file__).parent.parent / "scripts"))
import architectures
from checkpoints import Config, byte_tokenizer, llama3, write_config
from product import Json, infer, user

LLAMA_8B: Config = {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32, "vocab_size": 128256}
LLAMA_8B |= {"num_attention_heads": 32, "num_key_value_heads": 8}
TOY: Config = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 2, "num_attention_heads": 2}

PROMPT, DECODED = 1000, 64
# The sweep: each example is read for three rotations of its options, and for a free-text answer.
EVIDENCE, OPTIONS, ROTATIONS, ANSWER = 600, 40, 3, 64
TEMPLATE_TOKENS = 18


def text(length: int) -> str:
    """One token for each letter."""
    return "".join(random.choices(string.ascii_letters, k=length))


class Bench:
    def __init__(self, hearsay: str, device: str, folder: Path) -> None:
        self.hearsay, self.device, self.folder = hearsay, device, folder
        self.place = "mps" if device == "metal" else device
        self.sequences = {"cpu": 4, "metal": 16}.get(device, 256)
        shape = TOY if device == "cpu" else LLAMA_8B
        write_config(folder, {"model_type": "llama", **shape, **llama3(8.0)}, byte_tokenizer())
        self.config: Any = AutoConfig.from_pretrained(folder)

    def seconds(self, work: Callable[[], object]) -> float:
        """Of a second go, after one to warm up."""
        for _ in range(2):
            started = time.perf_counter()
            work()
            if self.device != "cpu":
                torch.accelerator.synchronize()
        return time.perf_counter() - started

    def peaks(self) -> tuple[float, float]:
        """FLOP/s of a large bf16 product, and bytes/s of a large copy."""
        size = 512 if self.device == "cpu" else 16384
        square = torch.randn(size, size, dtype=torch.bfloat16, device=self.place)
        flops = 8 * 2 * size**3 / self.seconds(lambda: [(square @ square).sum() for _ in range(8)])
        target = torch.empty_like(square)
        return flops, 64 * 2 * square.nbytes / self.seconds(lambda: [target.copy_(square) for _ in range(64)])

    def transformers(self) -> tuple[dict[str, float], int]:
        """Saves the model, and gives its speeds in padded batches, and its weights that multiply."""
        with torch.device(self.place):
            model: Any = AutoModelForCausalLM.from_config(self.config, dtype=torch.bfloat16).eval()
        model.save_pretrained(self.folder)
        # Its KV cache grows by copying, so it gets half the sequences at a time.
        batch = self.sequences // 2

        def read(rows: int, length: int) -> None:
            for start in range(0, rows, 32):
                ids = torch.randint(256, (min(32, rows - start), length), device=self.place)
                model(ids, logits_to_keep=1, use_cache=False)

        def write(length: int, new: int) -> None:
            ids = torch.randint(256, (batch, length), device=self.place)
            model.generate(ids, attention_mask=torch.ones_like(ids), min_new_tokens=new, max_new_tokens=new)

        decoding = self.seconds(lambda: write(PROMPT, DECODED + 1)) - self.seconds(lambda: write(PROMPT, 1))
        sweeping = self.seconds(lambda: read(ROTATIONS * batch, EVIDENCE + OPTIONS))
        sweeping += self.seconds(lambda: write(EVIDENCE, ANSWER))
        speeds = {"prefill": batch * PROMPT / self.seconds(lambda: read(batch, PROMPT))}
        speeds |= {"decode": batch * DECODED / decoding, "sweep": batch / sweeping}
        return speeds, model.num_parameters(exclude_embeddings=True)

    def stats(self, requests: list[Json]) -> Json:
        path = self.folder / "stats.json"
        flags = ["--device", self.device, "--max-batch", str(self.sequences), "--stats", str(path)]
        infer(self.hearsay, self.folder, requests, *flags)
        return dict(json.loads(path.read_text()))

    def ours(self) -> dict[str, float]:
        prompts = [{"messages": user(text(PROMPT - TEMPLATE_TOKENS))} for _ in range(self.sequences)]
        prefill = self.stats([prompt | {"max_tokens": 1} for prompt in prompts])
        # Sequences start over some 64 steps, so they must go on for longer than that to overlap.
        decode = self.stats([prompt | {"max_tokens": 4 * DECODED, "ignore_eos": True} for prompt in prompts])["decode"]
        requests: list[Json] = []
        for evidence in (text(EVIDENCE - TEMPLATE_TOKENS) for _ in range(self.sequences)):
            requests += [{"messages": user(evidence + text(OPTIONS)), "choices": ["A", "B"]} for _ in range(ROTATIONS)]
            requests.append({"messages": user(evidence), "max_tokens": ANSWER, "ignore_eos": True})
        return {
            "prefill": (prefill["tokens"]["prompt"] - prefill["tokens"]["reused"]) / prefill["seconds"],
            "decode": decode["tokens"] / decode["seconds"],
            "sweep": self.sequences / self.stats(requests)["seconds"],
        }

    def report(self) -> None:
        flops, bandwidth = self.peaks()
        theirs, weights = self.transformers()
        if self.device != "cpu":
            (torch.mps if self.device == "metal" else torch.cuda).empty_cache()
        ours = self.ours()
        print(f"\n{'':22}{'hearsay':>10}{'transformers':>14}{'ratio':>8}")
        for name, unit in [("prefill", "tokens/s"), ("decode", "tokens/s"), ("sweep", "examples/s")]:
            print(f"{f'{name}, {unit}':22}{ours[name]:10.1f}{theirs[name]:14.1f}{ours[name] / theirs[name]:7.1f}×")

        config = self.config
        kv_bytes = 4 * config.num_hidden_layers * config.num_key_value_heads * config.head_dim * PROMPT
        # Only a prompt's last token goes through the head.
        in_layers = weights - config.vocab_size * config.hidden_size
        print(f"prefill uses {ours['prefill'] * 2 * in_layers / flops:.0%} of {flops / 1e12:.1f} TFLOP/s")
        read = ours["decode"] * (2 * weights / self.sequences + kv_bytes)
        print(f"decode uses {read / bandwidth:.0%} of {bandwidth / 1e9:.0f} GB/s")


def main(hearsay: str, device: str = "cuda:0") -> int:
    failed = subprocess.run([hearsay, "doctor", "--device", device], check=False).returncode
    failed |= architectures.main(hearsay, device)
    with tempfile.TemporaryDirectory() as folder:
        Bench(hearsay, device, Path(folder)).report()
    return failed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) in (2, 3) else __doc__)
