"""Runs the belief commands with a real backbone model on synthetic markets, and again with their news shuffled.

The headlines of the test period use only wording that training never saw. tests/python/fixtures/synthetic_markets.py
describes the markets.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from tests.python.binary import argument_parser, output
from tests.python.fixtures.synthetic_markets import Markets, generate

MARKETS = 8
DAYS = 200
MAX_MASE = 0.7
MIN_RANKED_FIRST = 0.8
SHUFFLED_MASE_TOLERANCE = 0.03
COVERAGE_TOLERANCE = 0.03


def measure(hearsay: str, model: str, markets: Markets, flags: list[str]) -> tuple[float, float, bool]:
    """Returns the nowcast's MASE, how often the planted article ranks first, and whether intervals are calibrated."""
    with tempfile.TemporaryDirectory() as work:
        markets.write(Path(work))
        prices, news, records, trained = (Path(work, name) for name in ("prices.csv", "news.jsonl", "records", "model"))
        output(hearsay, "beliefs", "import", "--prices", prices, "--news", news, "--articles", 6, "--out", records)
        output(hearsay, "beliefs", "attribute", records, "--model", model, "--out", records)
        until = ("--until", markets.test_from)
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
    is_calibrated = all(
        abs(row["covered"]["estimate"] - row["level"]) <= COVERAGE_TOLERANCE for row in results["coverage"]
    )
    tested = sorted(forecasts, key=lambda row: row["t"])[-results["records"] :]
    moves = [(row["articles"], markets.planted.get((row["market_id"], row["t"]))) for row in tested]
    firsts = [bool(articles) and articles[0]["title"] == planted for articles, planted in moves if planted]
    print(f"  the planted article is first in {sum(firsts)} of {len(firsts)} moves, among {len(tested)} records")
    return rows[0]["mase"]["estimate"], sum(firsts) / len(firsts), is_calibrated


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("model", nargs="?", default="smollm2-360m", help="the backbone model (default: %(default)s)")
    parser.add_argument("seed", type=int, nargs="?", default=1, help="the seed of the markets (default: 1)")
    parser.add_argument("train_flags", nargs=argparse.REMAINDER, help="further flags for `hearsay beliefs train`")
    args = parser.parse_args()
    markets = generate(MARKETS, DAYS, args.seed)
    print("planted news")
    mase, first, is_calibrated = measure(args.hearsay, args.model, markets, args.train_flags)
    markets.shuffle(args.seed)
    print("shuffled news")
    shuffled, _, is_shuffled_calibrated = measure(args.hearsay, args.model, markets, args.train_flags)
    is_accurate = mase < MAX_MASE and first >= MIN_RANKED_FIRST and abs(shuffled - 1) <= SHUFFLED_MASE_TOLERANCE
    return 0 if is_accurate and is_calibrated and is_shuffled_calibrated else 1


if __name__ == "__main__":
    sys.exit(main())
