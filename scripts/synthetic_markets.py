"""Writes invented markets whose prices move on planted news: prices.csv and news.jsonl.

Usage: synthetic_markets.py FOLDER [MARKETS [DAYS [SEED]]]

On three days in ten a market gets good or bad news, and moves 3 to 7 cents with it. The distractors are
routine news of the same subject, good and bad news of other subjects, and the planted news of the days
before, which the price already reflects. The last quarter of the days has only wording that no earlier day has.
"""

import csv
import json
import random
import sys
import tomllib
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

WORDING = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
UNSEEN = 4
START = datetime(2031, 1, 1, tzinfo=UTC)


@dataclass
class World:
    test_from: str
    prices: list[tuple[str, str, str, str]] = field(default_factory=list)
    news: list[dict[str, str]] = field(default_factory=list)
    # The headline behind each move, by market and the Unix time of the price that shows it.
    planted: dict[tuple[str, int], str] = field(default_factory=dict)

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "prices.csv").open("w", newline="") as out:
            csv.writer(out, lineterminator="\n").writerows([("market_id", "question", "date", "price"), *self.prices])
        news = sorted(self.news, key=lambda article: article["published_at"])
        (folder / "news.jsonl").write_text("".join(json.dumps(article) + "\n" for article in news))

    def shuffle(self, seed: int) -> None:
        """Deals the times out again, so that the same news says nothing of any move."""
        times = [article["published_at"] for article in self.news]
        random.Random(seed).shuffle(times)
        self.news = [{**article, "published_at": time} for article, time in zip(self.news, times, strict=True)]


def invent(markets: int = 8, days: int = 80, seed: int = 1) -> World:
    rng = random.Random(seed)
    first_unseen = days * 3 // 4
    world = World(test_from=(START + timedelta(first_unseen + 1)).date().isoformat())
    for number, place in enumerate(rng.sample(WORDING["places"], markets)):
        kind = WORDING["kinds"][number % len(WORDING["kinds"])]
        market, subject = place.lower().replace(" ", "-"), kind["subject"].format(place=place)
        price = rng.uniform(0.35, 0.65)
        for day in range(days):
            today = START + timedelta(day)
            question = kind["question"].format(subject=subject) if day == 0 else ""
            world.prices.append((market, question, today.date().isoformat(), f"{price:.3f}"))
            tones = ["neutral"] if rng.random() < 0.6 else []
            if rng.random() < 0.3:
                tones.append("up" if price < 0.12 or (price < 0.88 and rng.random() < 0.5) else "down")
            for tone in tones:
                wording = kind[tone][-UNSEEN:] if day >= first_unseen else kind[tone][:-UNSEEN]
                text = rng.choice(wording).format(subject=subject)
                title = f"{text[0].upper()}{text[1:]}."
                time = today + timedelta(minutes=rng.randrange(60, 23 * 60))
                world.news.append({"title": title, "published_at": f"{time:%Y-%m-%dT%H:%M:%SZ}"})
                if tone != "neutral":
                    price += rng.uniform(0.03, 0.07) * (1 if tone == "up" else -1)
                    world.planted[market, int((today + timedelta(1)).timestamp())] = title
            price = min(max(price + rng.gauss(0, 0.003), 0.01), 0.99)
    return world


if __name__ == "__main__":
    if not 2 <= len(sys.argv) <= 5:
        sys.exit(__doc__)
    invented = invent(*map(int, sys.argv[2:]))
    invented.write(Path(sys.argv[1]))
    print(f"the unseen wording moves prices from {invented.test_from}")
