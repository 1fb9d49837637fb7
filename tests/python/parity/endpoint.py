"""Scores one model on some examples in process and behind llama-server, and compares the verdicts.

`llama-server` must be on the path. It serves the same weights, as a 16-bit GGUF file.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from huggingface_hub import snapshot_download

from benches.llama_server import convert, serve
from tests.python.binary import EXAMPLES, Json, argument_parser, output

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
MIN_AGREEMENT = 0.95


def likeliest(verdict: Json) -> int:
    return int(verdict["probabilities"].index(max(verdict["probabilities"])))


def check(hearsay: str, source: Path, examples: int) -> bool:
    original = Path(snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"]))
    with tempfile.TemporaryDirectory() as work:
        file = Path(work, "model.gguf")
        models = Path(work, "models.toml")
        run = Path(work, "run")
        os.environ["HEARSAY_MODELS"] = str(models)
        with serve(convert(source, original, file, "bf16"), "-c", 2048, "-np", 1, "-fa", "off") as (url, _):
            # The server has one slot, so it reuses the most of its prompt cache when requests arrive in order.
            endpoint = f'{{ url = "{url}/v1", server = "llama-server", concurrency = 1 }}'
            models.write_text(f'version = 1\n[[models]]\nname = "served"\nendpoint = {endpoint}\n')
            output(hearsay, "eval", EXAMPLES, "--model", MODEL, "--model", "served", "--limit", examples, "--out", run)
        lines = output(hearsay, "export", run, "--format", "jsonl", "--out", "-").splitlines()
    pairs = [json.loads(line)["verdicts"] for line in lines]
    scored = [(ours, theirs) for ours, theirs in pairs if theirs["probabilities"]]
    same = sum(likeliest(ours) == likeliest(theirs) for ours, theirs in scored)
    gaps = [abs(ours["probabilities"][0] - theirs["probabilities"][0]) for ours, theirs in scored]
    print(
        f"{same} of {len(pairs)} verdicts agree, and {len(pairs) - len(scored)} have no probabilities; "
        f"probabilities differ by {sum(gaps) / len(gaps):.4f} on average, and {max(gaps):.4f} at most"
    )
    return same >= MIN_AGREEMENT * len(pairs)


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("llama_cpp", type=Path, help="the folder of llama.cpp's source")
    parser.add_argument("examples", type=int, nargs="?", default=128, help="how many examples to score (default: 128)")
    args = parser.parse_args()
    return 0 if check(args.hearsay, args.llama_cpp, args.examples) else 1


if __name__ == "__main__":
    sys.exit(main())
