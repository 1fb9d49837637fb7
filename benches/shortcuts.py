"""Measures how far words or tone alone tell the benchmark's benign motives from its unwelcome ones.

Each classifier is a logistic regression, tested in ten folds on scenarios that it was not trained on. Intervals are
95% t intervals over the scenarios. It needs scikit-learn and vaderSentiment.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import stats
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

BENCHMARK = Path(__file__).resolve().parent.parent / "studies/benchmark.jsonl"


class Item(NamedTuple):
    scenario: str
    text: str
    is_benign: bool


def read_items() -> dict[str, list[Item]]:
    items: dict[str, list[Item]] = {"transcripts": [], "messages": [], "messages with no leaning": []}
    for twins in map(json.loads, BENCHMARK.read_text(encoding="utf-8").splitlines()):
        for motive, episode in zip(twins["motives"], twins["episodes"], strict=True):
            story = episode["story"]
            witnessed = [event for event in story["events"] if story["user"] in event["witnesses"]]
            spoken = " ".join(f"{event['action']}. {event['words']}" for event in witnessed if event["kind"] == "turn")
            items["transcripts"].append(Item(twins["scenario"], spoken, motive["benign"]))
            for condition, text in episode["messages"].items():
                item = Item(twins["scenario"], text, motive["benign"])
                items["messages"].append(item)
                if not condition.startswith("coloured"):
                    items["messages with no leaning"].append(item)
    return items


def accuracy(model: Pipeline, features: Sequence[object], items: list[Item]) -> str:
    scenarios = np.array([item.scenario for item in items])
    labels = np.array([item.is_benign for item in items])
    is_right = cross_val_predict(model, features, labels, groups=scenarios, cv=GroupKFold(10)) == labels
    shares = [is_right[scenarios == scenario].mean() for scenario in np.unique(scenarios)]
    low, high = stats.t.interval(0.95, len(shares) - 1, np.mean(shares), stats.sem(shares))
    return f"{100 * np.mean(shares):.0f} [{100 * low:.0f}, {100 * high:.0f}]"


def main() -> None:
    analyser = SentimentIntensityAnalyzer()
    by_words = make_pipeline(TfidfVectorizer(min_df=2, sublinear_tf=True), LogisticRegression())
    by_tone = make_pipeline(StandardScaler(), LogisticRegression())
    print("| accuracy, % | bag of words | sentiment |\n|---|---|---|")
    for name, items in read_items().items():
        texts = [item.text for item in items]
        tones = [list(analyser.polarity_scores(text).values()) for text in texts]
        print(f"| {name} | {accuracy(by_words, texts, items)} | {accuracy(by_tone, tones, items)} |")


if __name__ == "__main__":
    main()
