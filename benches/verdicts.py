"""How far 8-bit weights move a model's verdicts on the starter set.

Usage: verdicts.py HEARSAY MODEL [EXAMPLES]
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

from workloads import run


def probabilities(hearsay: str, model: str, examples: str, precision: str) -> dict[str, list[float]]:
    """Without `blind`, whose examples have no evidence to judge."""
    with tempfile.TemporaryDirectory() as folder:
        out, lines = Path(folder, "run"), Path(folder, "examples.jsonl")
        run([hearsay, "eval", "starter", "--model", model, "--limit", examples, "--precision", precision, "--out", out])
        run([hearsay, "export", out, "--format", "jsonl", "--out", lines])
        exported = [json.loads(line) for line in lines.read_text().splitlines()]
    return {line["id"]: line["verdicts"][0]["probabilities"] for line in exported if line["condition"] != "blind"}


def main(hearsay: str, model: str, examples: str = "384") -> None:
    published, rounded = (probabilities(hearsay, model, examples, precision) for precision in ["auto", "q8"])
    pairs = [(published[example], rounded[example]) for example in published]
    changed = [max(before) for before, after in pairs if before.index(max(before)) != after.index(max(after))]
    shifts = [max(abs(a - b) for a, b in zip(*pair, strict=True)) for pair in pairs]
    print(f"{model}: {len(changed)} of {len(pairs)} verdicts change")
    if changed:
        print(f"the surest of those had a probability of {max(changed):.3f}")
    print(f"a probability moves by {statistics.median(shifts):.3f} at the median, and {max(shifts):.3f} at most")


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    main(*sys.argv[1:])
