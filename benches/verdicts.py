"""Measures how far `--precision q8` moves a model's verdicts on a few model-written examples."""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from workloads import run

EXAMPLES = Path(__file__).resolve().parents[1] / "tests/fixtures/export-v1.jsonl"


def probabilities(hearsay: str, model: str, examples: int, precision: str) -> dict[str, list[float]]:
    """Returns each example's probabilities. The `blind` examples are left out, as they have no evidence to judge."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "run")
        lines = Path(folder, "examples.jsonl")
        run([hearsay, "eval", EXAMPLES, "--model", model, "--limit", examples, "--precision", precision, "--out", out])
        run([hearsay, "export", out, "--format", "jsonl", "--out", lines])
        exported = [json.loads(line) for line in lines.read_text().splitlines()]
    return {line["id"]: line["verdicts"][0]["probabilities"] for line in exported if line["condition"] != "blind"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hearsay", help="the hearsay binary to measure")
    parser.add_argument("model", help="the model to score")
    parser.add_argument("examples", type=int, nargs="?", default=128, help="how many examples to score (default: 128)")
    args = parser.parse_args()
    published = probabilities(args.hearsay, args.model, args.examples, "auto")
    quantised = probabilities(args.hearsay, args.model, args.examples, "q8")
    pairs = [(published[example], quantised[example]) for example in published]
    changed = [max(before) for before, after in pairs if before.index(max(before)) != after.index(max(after))]
    shifts = [max(abs(a - b) for a, b in zip(*pair, strict=True)) for pair in pairs]
    print(f"{args.model}: {len(changed)} of {len(pairs)} verdicts change")
    confidence = [max(before) for before, _ in pairs]
    sure = sum(probability >= 0.9 for probability in confidence)
    print(f"a verdict's probability is {statistics.median(confidence):.3f} at the median, and at least 0.9 in {sure}")
    if changed:
        print(f"the most confident of the changed verdicts had a probability of {max(changed):.3f}")
    print(f"a probability moves by {statistics.median(shifts):.3f} at the median, and {max(shifts):.3f} at most")


if __name__ == "__main__":
    main()
