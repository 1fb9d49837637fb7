"""Scores one model on the starter set in process and behind llama-server, and compares the verdicts.

Usage: endpoint_parity.py HEARSAY LLAMA_CPP_SOURCE [EXAMPLES]

`llama-server` must be on the path. It serves the same weights, as a 16-bit GGUF file.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from huggingface_hub import snapshot_download
from benches.llama_server import convert, serve
from tests.python.binary import Json, output

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
LEAST_AGREEMENT = 0.95


def likeliest(verdict: Json) -> int:
    return int(verdict["probabilities"].index(max(verdict["probabilities"])))


def main(hearsay: str, source: str, examples: str = "384") -> int:
    original = Path(snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"]))
    with tempfile.TemporaryDirectory() as work:
        file, models, run = Path(work, "model.gguf"), Path(work, "models.toml"), Path(work, "run")
        os.environ["HEARSAY_MODELS"] = str(models)
        with serve(convert(Path(source), original, file, "bf16"), "-c", 2048, "-np", 1, "-fa", "off") as (url, _):
            # With its one slot, requests in their own order share the most.
            endpoint = f'{{ url = "{url}/v1", server = "llama-server", concurrency = 1 }}'
            models.write_text(f'version = 1\n[[models]]\nname = "served"\nendpoint = {endpoint}\n')
            output(hearsay, "eval", "starter", "--model", MODEL, "--model", "served", "--limit", examples, "--out", run)
        lines = output(hearsay, "export", run, "--format", "jsonl", "--out", "-").splitlines()
    pairs = [json.loads(line)["verdicts"] for line in lines]
    read = [(ours, theirs) for ours, theirs in pairs if theirs["probabilities"]]
    same = sum(likeliest(ours) == likeliest(theirs) for ours, theirs in read)
    gaps = [abs(ours["probabilities"][0] - theirs["probabilities"][0]) for ours, theirs in read]
    print(
        f"{same} of {len(pairs)} verdicts agree, and {len(pairs) - len(read)} have no probabilities; "
        f"probabilities differ by {sum(gaps) / len(gaps):.4f} on average, and {max(gaps):.4f} at most"
    )
    return 0 if same >= LEAST_AGREEMENT * len(pairs) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else __doc__)
