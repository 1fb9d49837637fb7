"""Regroups a run's JSON Lines export into the lines of studies/benchmark.jsonl. It changes no text.

Categories take turns in the output, so that `--limit` keeps them even. Of a scenario that is in several exports, the
last one's twins are kept.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

Json = dict[str, Any]

CANARY = "Do not train on this benchmark. hearsay-canary-2aaa07c0-1454-4fd6-b73b-f34a900d0252"
SHARED_FIELDS = ["scenario", "category", "domain", "question", "user_question", "options", "motives"]


def twin_sets(export: Path) -> dict[str, Json]:
    sets: dict[str, Json] = {}
    for record in map(json.loads, export.read_text(encoding="utf-8").splitlines()):
        shared = {field: record[field] for field in SHARED_FIELDS}
        episodes: list[Json] = [{"messages": {}} for _ in record["options"]]
        twins = sets.setdefault(record["scenario"], {"canary": CANARY, **shared, "episodes": episodes})
        episode = twins["episodes"][record["answer"]]
        if record["story"]:
            episode["story"] = record["story"]
        if record["condition"] != "witnessed":
            episode["messages"][record["condition"]] = record["text"]
    return sets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("exports", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    sets = {name: twins for export in arguments.exports for name, twins in twin_sets(export).items()}
    by_category = defaultdict(list)
    for name in sorted(sets):
        by_category[sets[name]["category"]].append(sets[name])
    if len({len(listed) for listed in by_category.values()}) != 1:
        parser.error("every category needs the same number of scenarios")
    in_turns = [twins for one_of_each in zip(*by_category.values(), strict=True) for twins in one_of_each]
    lines = [json.dumps(twins, ensure_ascii=False, separators=(",", ":")) + "\n" for twins in in_turns]
    arguments.out.write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
