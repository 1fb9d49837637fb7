"""Runs the belief commands with a real backbone on invented markets, and again with their news shuffled.

Usage: beliefs_check.py HEARSAY [MODEL [SEED [TRAIN_FLAG...]]]

The test days have only wording that training never saw. synthetic_markets.py describes the markets.
"""

import json
import sys
import tempfile
from pathlib import Path

from tests.python.binary import output
from tests.python.fixtures.synthetic_markets import World, invent

MARKETS, DAYS = 8, 200
MAX_MASE, MIN_FIRST, SHUFFLED_GAP, COVERAGE_GAP = 0.7, 0.8, 0.03, 0.03


def measure(hearsay: str, model: str, world: World, flags: tuple[str, ...]) -> tuple[float, float, bool]:
    """The nowcast's MASE, the share of planted moves whose article is first, and whether the intervals hold."""
    with tempfile.TemporaryDirectory() as work:
        world.write(Path(work))
        prices, news, records, trained = (Path(work, name) for name in ("prices.csv", "news.jsonl", "records", "model"))
        output(hearsay, "beliefs", "import", "--prices", prices, "--news", news, "--articles", 6, "--out", records)
        output(hearsay, "beliefs", "attribute", records, "--model", model, "--out", records)
        until = ("--until", world.test_from)
        output(hearsay, "beliefs", "train", records, "--model", model, *until, *flags, "--out", trained)
        results = json.loads(output(hearsay, "beliefs", "eval", trained, records, "--prompted", "none", "--json"))
        forecasts = json.loads(output(hearsay, "beliefs", "forecast", trained, records, "--json"))
    rows = [row for row in results["results"] if row["subset"] == "all" and row["method"].startswith("swm")]
    for row in rows:
        low, high = row["mase"]["ci"]
        print(f"  {row['horizon']} {row['method']}: MASE {row['mase']['estimate']:.3f} [{low:.3f}, {high:.3f}]")
    for row in results["coverage"]:
        covered = f"{row['covered']['estimate']:.1%}, at a mean width of {row['mean_width']:.3f}"
        print(f"  {row['horizon']}: {row['level']:.0%} intervals cover {covered}")
    is_calibrated = all(abs(row["covered"]["estimate"] - row["level"]) <= COVERAGE_GAP for row in results["coverage"])
    tested = sorted(forecasts, key=lambda row: row["t"])[-results["records"] :]
    moves = [(row["articles"], world.planted.get((row["market_id"], row["t"]))) for row in tested]
    firsts = [bool(articles) and articles[0]["title"] == planted for articles, planted in moves if planted]
    print(f"  the planted article is first in {sum(firsts)} of {len(firsts)} moves, among {len(tested)} records")
    return rows[0]["mase"]["estimate"], sum(firsts) / len(firsts), is_calibrated


def main(hearsay: str, model: str = "smollm2-360m", seed: str = "1", *flags: str) -> int:
    world = invent(MARKETS, DAYS, int(seed))
    print("planted news")
    mase, first, is_calibrated = measure(hearsay, model, world, flags)
    world.shuffle(int(seed))
    print("shuffled news")
    shuffled, _, is_shuffled_calibrated = measure(hearsay, model, world, flags)
    is_accurate = mase < MAX_MASE and first >= MIN_FIRST and abs(shuffled - 1) <= SHUFFLED_GAP
    return 0 if is_accurate and is_calibrated and is_shuffled_calibrated else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 1 else __doc__)
