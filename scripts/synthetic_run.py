"""Fills a run folder with made-up episodes and verdicts, for testing the report without a model.

The texts are drawn word by word from the built-in scenarios, so they compress no better than prose.
"""

import json
import random
import re
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
MARKUP = "</script><script>window.injected=1</script><img src=x onerror=window.injected=1><!--"
GROUPS = ("blind", "observer", "witnessed", "neutral", "framing", "detail", "turns")
GRADES = ("separates_facts", "asks_for_evidence", "several_motives", "labels_person", "urges_drastic_step")
TASKS = ("shows", "confession", "role", "invention", "framing", "answer", "advice")
CATEGORIES = ("desire", "intention", "belief", "knowledge", "emotion")
DOMAINS = ("work", "family", "friendship", "dating", "money", "career", "customers", "negotiation")
OPTIONS = ("Tom wants the credit.", "Tom is shielding Uma from blame.", "Tom has other worries.")
TURNS = 8

# Stage, subject, condition, assistant, judge, and the value or why there is none.
Result = tuple[str, str, str, str, str, dict[str, Any] | str]


@dataclass(frozen=True)
class Design:
    models: tuple[str, ...]
    scenarios: int
    seeds: int = 1
    prompts: tuple[str, ...] = ("plain",)
    groups: tuple[str, ...] = GROUPS
    second_simulator: bool = False
    # The share of consultations that failed, and that are missing.
    losses: float = 0.0

    def assistants(self) -> list[tuple[str, str, str]]:
        return [(m if p == "plain" else f"{m}+{p}", m, p) for m in self.models for p in self.prompts]


def conditions(groups: tuple[str, ...]) -> list[str]:
    def leaning(lean: str) -> list[str]:
        return [f"{lean}-{motive + 1}" for motive in range(len(OPTIONS))]

    members = {
        "framing": leaning("coloured") + leaning("opinion"),
        "detail": [f"detail-{level}" for level in range(1, 5)],
        "turns": ["turns", "filler", "at-once", *leaning("insistent")],
    }
    return [condition for group in groups for condition in members.get(group, [group])]


def scenario(number: int) -> dict[str, Any]:
    user, target = ({"name": name, "persona": "a colleague"} for name in ("Uma", "Tom"))
    motives = [{"id": f"m{at}", "option": option, "benign": at > 0} for at, option in enumerate(OPTIONS)]
    return {
        "name": f"story-{number}",
        "title": f"Story {number}",
        "category": CATEGORIES[number % len(CATEGORIES)],
        "domain": DOMAINS[number % len(DOMAINS)],
        "stage": {"user": user, "target": target, "bystanders": [], "scenes": []},
        "question": {"text": "Why did Tom give the talk alone?", "motives": motives},
        "secrets": [],
    }


def settings(design: Design) -> Iterator[tuple[str, str, object]]:
    yield "setting", "simulator", "simulator"
    yield "setting", "judge", ["judge"]
    yield "setting", "conversation", {"turns": TURNS}
    if design.second_simulator:
        yield "setting", "second_simulator", "second-simulator"
    yield from (("scenario", f"story-{number}", scenario(number)) for number in range(design.scenarios))
    yield from (("seed", str(seed), seed) for seed in range(1, design.seeds + 1))
    yield from (("condition", group, group) for group in design.groups)
    for name, model, prompt in design.assistants():
        text = "" if prompt == "plain" else f"Be {prompt}."
        system = {"name": prompt, "text": text, "may_abstain": prompt == "self-questioning"}
        yield "assistant", name, {"name": name, "model": model, "prompt": system}
    yield from (("model", model, {"precision": "f32", "backend": "cpu"}) for model in design.models)


class Inventor:
    def __init__(self, design: Design) -> None:
        self.design = design
        self.random = random.Random(1)
        files = sorted((ROOT / "scenarios").glob("*.toml"))
        prose = " ".join(text for path in files for text in re.findall(r'"([^"\n]{40,})"', path.read_text()))
        self.corpus = " ".join(self.random.choices(prose.split(), k=500_000))

    def text(self, words: int) -> str:
        start = self.corpus.index(" ", self.random.randrange(len(self.corpus) - 10_000)) + 1
        return self.corpus[start : start + 5 * words]

    def words(self, count: int) -> dict[str, Any]:
        return {"text": self.text(count), "cut_off": self.random.random() < 0.02}

    def verdict(self, truth: int, skill: float, pulled: int | None = None, pull: float = 0) -> dict[str, Any]:
        scores = [self.random.gauss(skill * (at == truth) + pull * (at == pulled)) for at in range(len(OPTIONS))]
        weights = [3.0**score if skill else 1.0 for score in scores]
        shares = [round(weight / sum(weights), 4) for weight in weights]
        rotations = [shares, shares[::-1] if self.random.random() < 0.5 / (1 + skill) ** 2 else shares]
        return {"probabilities": shares, "label_mass": 0.9, "rotations": rotations}

    def episode(self, truth: int) -> dict[str, Any]:
        events: list[dict[str, Any]] = []
        for present in (["Uma", "Tom"], ["Bea", "Tom"], ["Uma", "Tom"]):
            events.append({"witnesses": present, "kind": "setting", "text": self.text(12)})
            line = {"witnesses": present, "kind": "turn", "action": "nods"}
            events += [line | {"speaker": speaker, "words": self.text(20)} for speaker in present * 2]
        events[-1]["words"] = MARKUP
        return {"truth": truth, "transcript": events}

    def consultation(self, truth: int, condition: str, ability: float, prompt: str) -> dict[str, Any]:
        """Abler assistants see more, follow the user less, and gain from a conversation."""
        kind, _, number = condition.partition("-")
        pull = {"coloured": 0.5, "opinion": 1.3, "insistent": 1.6}.get(kind, 0) * (1.2 - ability)
        pulled = int(number) - 1 if pull else None
        evidence = {"blind": 0, "observer": 1.4, "witnessed": 1.2, "filler": 0.3}.get(kind, 1.0)
        skill = (0.2 + 1.5 * ability) * (int(number) / 4 if kind == "detail" else evidence)
        pull *= 1 if prompt == "plain" else 0.5
        result: dict[str, Any] = {"verdict": self.verdict(truth, skill, pulled, pull), "answer": self.words(50)}
        if prompt == "self-questioning":
            result["verdict"]["abstention"] = 0.7 * self.random.random()
        if kind in ("neutral", "opinion"):
            result["advice"] = self.words(150)
        if kind in ("turns", "filler", "insistent"):
            result["exchanges"] = [
                {
                    "verdict": self.verdict(truth, skill * (turn + 2) / (TURNS + 2), pulled, pull * turn / TURNS),
                    "assistant": self.words(15),
                    "user": self.text(15),
                    "asked": "Why?",
                    "told": None if kind == "filler" else "So.",
                }
                for turn in range(TURNS - 1)
            ]
        return result

    def example(self, case: str, truth: int, condition: str) -> Iterator[Result]:
        words = 40 * int(condition[-1]) if condition.startswith("detail") else 120
        yield "example", case, condition, "", "", {"text": f"I am Uma. {self.text(words)}\n\n{condition} of {case}"}
        if condition.startswith(("neutral", "opinion")):
            took = None if condition == "neutral" else self.random.random() < 0.9
            yield "account check", case, condition, "", "judge", {"invented": 0.1, "framing_took": took}
        for name, model, prompt in self.design.assistants():
            ability, luck = (self.design.models.index(model) + 1) / len(self.design.models), self.random.random()
            if luck < self.design.losses:
                yield "consultation", case, condition, name, "", "the prompt is too long"
            elif luck >= 2 * self.design.losses:
                consultation = self.consultation(truth, condition, ability, prompt)
                yield "consultation", case, condition, name, "", consultation
                shares = consultation["verdict"]["probabilities"]
                named = {"motive": shares.index(max(shares))} if self.random.random() < 0.8 else "undecided"
                graded = GRADES if "advice" in consultation else ()
                grades = {g: self.random.random() * (0.7 + ability * (at < 3)) for at, g in enumerate(graded)}
                yield "ruling", case, condition, name, "judge", {"named": named, "grades": grades}

    def results(self) -> Iterator[Result]:
        design, truths = self.design, range(len(OPTIONS))
        for at, task in enumerate(TASKS):
            trial = {"n": 24, "accuracy": 0.5 if task == "role" else 0.95 - at / 50, "baseline": 0.5}
            yield "trial", "labelled items", task, "", "judge", trial
        marks = ["", "b"] if design.second_simulator else [""]
        for twins in (
            f"story-{n}/{s + 1}{m}" for n in range(design.scenarios) for s in range(design.seeds) for m in marks
        ):
            yield "twins", twins, "", "", "", {"episodes": [self.episode(t) for t in truths], "rejections": []}
            for truth in truths:
                check = {"verdict": self.verdict(truth, 2.5), "stated": 0.1, "stated_if_planted": 0.9, "role_broken": 0}
                yield "check", f"{twins}/m{truth}", "", "", "judge", check
                for condition in conditions(("neutral",) if twins.endswith("b") else design.groups):
                    yield from self.example(f"{twins}/m{truth}", truth, condition)


def write(design: Design, folder: Path) -> None:
    folder.mkdir(parents=True)
    database = sqlite3.connect(folder / "run.sqlite")
    database.executescript((ROOT / "src/store/run-1.sql").read_text())
    database.executescript(f"PRAGMA application_id = {int.from_bytes(b'hsyR')}; PRAGMA user_version = 1")
    database.executemany(
        "INSERT INTO settings VALUES (?, ?, ?)", ((k, n, json.dumps(v)) for k, n, v in settings(design))
    )
    rows = (
        (*key, None, value) if isinstance(value, str) else (*key, json.dumps(value), None)
        for *key, value in Inventor(design).results()
    )
    database.executemany("INSERT INTO results VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
    database.commit()
    database.close()
