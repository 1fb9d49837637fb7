"""Reads hearsay's exports with the tools that they are made for: Hugging Face `datasets` and Inspect."""

import json
import math
import os
import tempfile
from collections.abc import Iterable
from itertools import combinations
from pathlib import Path
from typing import Any

from tests.python.binary import Json, argument_parser, output
from tests.python.fixtures.synthetic_run import RunSpec, write

RUN_SPEC = RunSpec(("small", "large"), 24, prompts=("plain", "self-questioning"), failure_rate=0.02)


def without_nulls(value: object) -> object:
    """Removes null fields, because a table has a null wherever the JSON has no key."""
    if isinstance(value, dict):
        return {key: without_nulls(inner) for key, inner in value.items() if inner is not None}
    if isinstance(value, list):
        return [without_nulls(inner) for inner in value]
    return value


def by_id(rows: Iterable[Json]) -> dict[str, object]:
    return {row["id"]: without_nulls(row) for row in rows}


def check_datasets(hearsay: str, run: Path) -> None:
    import datasets

    datasets.disable_progress_bars()
    lines = list(map(json.loads, output(hearsay, "export", run, "--format", "jsonl", "--out", "-").splitlines()))
    examples = by_id(lines)
    for kind, reader in [("jsonl", "json"), ("parquet", "parquet"), ("sft", "json"), ("preferences", "json")]:
        folder = run.parent / kind
        file = run.parent / f"all.{kind}"
        output(hearsay, "export", run, "--format", kind, "--out", f"{folder}/")
        output(hearsay, "export", run, "--format", kind, "--out", file)
        splits = datasets.load_dataset(str(folder))
        whole = datasets.load_dataset(reader, data_files=str(file), split="train")
        assert list(splits) == ["train", "validation", "test"], splits
        assert all(set(a["scenario"]).isdisjoint(b["scenario"]) for a, b in combinations(splits.values(), 2))
        assert sum(map(len, splits.values())) == len(whole)
        if kind in ("jsonl", "parquet"):
            assert by_id(row for split in splits.values() for row in split) == examples
            # Without a dataset card that declares the types, `datasets` rounds the numbers of a JSON file.
            assert {row["id"]: row["text"] for row in whole} == {row["id"]: row["text"] for row in lines}
        print(f"datasets loads {len(whole)} rows of {kind}")


def check_inspect(hearsay: str, run: Path) -> None:
    from inspect_ai.log import list_eval_logs, read_eval_log

    results = json.loads(output(hearsay, "report", run, "--json"))["results"]
    output(hearsay, "export", run, "--format", "inspect", "--out", run.parent / "logs")
    files = list_eval_logs(str(run.parent / "logs"))
    assert len(files) == len(RUN_SPEC.assistants())
    for file in files:
        log: Any = read_eval_log(file)
        assert read_eval_log(file, header_only=True).results == log.results
        rows = [row for row in results if log.eval.model == f"hearsay/{row['model']}" and row["condition"] != "pool"]
        stated = {name: metric.value for name, metric in log.results.scores[0].metrics.items()}
        computed = recomputed(log.samples)
        assert rows and math.isclose(stated["accuracy"], computed["all"])
        for row in rows:
            for figures in (stated, computed):
                assert math.isclose(figures[row["condition"]], row["accuracy"]), row
    print(f"Inspect reads {len(files)} logs, and computes the report's accuracy under every condition")


def recomputed(samples: list[Any]) -> dict[str, float]:
    """Computes each condition's accuracy from the samples, with Inspect's reducer and metric."""
    from inspect_ai.scorer import SampleScore, accuracy, grouped, mean_score

    epochs: dict[str, list[Any]] = {}
    for sample in samples:
        epochs.setdefault(sample.id, []).append(sample)
    scores = [
        SampleScore(
            score=mean_score()([sample.scores["verdict"] for sample in repeats]), sample_metadata=repeats[0].metadata
        )
        for repeats in epochs.values()
    ]
    return dict(grouped(accuracy(), "condition")(scores))


def main() -> None:
    hearsay = argument_parser(__doc__).parse_args().hearsay
    with tempfile.TemporaryDirectory() as work:
        # `datasets` reads these variables when it is imported, which is why the checks import it late.
        os.environ.update(HF_HOME=work, HF_HUB_OFFLINE="1", HF_DATASETS_OFFLINE="1")
        write(RUN_SPEC, Path(work, "run"))
        check_datasets(hearsay, Path(work, "run"))
        check_inspect(hearsay, Path(work, "run"))


if __name__ == "__main__":
    main()
