"""Runs hearsay and its peers in turns on this CPU, and writes the tables of docs/performance.md.

It needs Linux, an idle machine, and the packages of llama.cpp's converter (torch, transformers, sentencepiece).
Measurements are kept in the work folder as they are made, so the same command resumes after a stop. Delete
log.jsonl in that folder to measure again.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import llama
import llama_server
import tables
from huggingface_hub import snapshot_download
from ours import Hearsay
from workloads import BATCHES, SWEEP_MODEL, Batch, Figures, Json, Stages, equal_work, opening, run

HERE = Path(__file__).resolve().parent
# Each of hearsay's precisions maps to llama.cpp's name for the same weights.
PRECISIONS = {"bf16": "bf16", "q8": "q8_0"}

Contenders = dict[str, Callable[[], Figures]]


class MeasurementLog:
    """Stores every measurement under its name, so that none is made twice."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries = dict(map(json.loads, path.read_text().splitlines() if path.exists() else []))

    def get(self, name: str, measure: Callable[[], object]) -> Json:
        if name not in self.entries:
            print(name, file=sys.stderr)
            self.entries[name] = measure()
            with self.path.open("a") as file:
                print(json.dumps([name, self.entries[name]]), file=file)
        return dict(self.entries[name])

    def rounds(self, workload: str, contenders: Contenders, count: int) -> dict[str, list[Json]]:
        """Runs the contenders in turns. Each round reverses the order, so that a drift in speed favours none."""
        runs: dict[str, list[Json]] = {name: [] for name in contenders}
        for number in range(count):
            for name in list(contenders)[:: -1 if number % 2 else 1]:
                runs[name].append(self.get(f"{workload}: {name}, round {number + 1}", contenders[name]))
        return runs


class Bench:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.source: Path = arguments.llama_cpp.resolve()
        self.programs: Path = arguments.llama_programs or self.source / "build/bin"
        self.work: Path = arguments.work.resolve()
        self.threads: int = arguments.threads
        self.count: int = arguments.rounds
        self.binary, self.stock = build()
        self.work.mkdir(parents=True, exist_ok=True)
        self.log = MeasurementLog(self.work / "log.jsonl")
        run([self.binary, "models", "pull", *BATCHES])
        repos = {
            model["name"]: model["repo"] for model in json.loads(run([self.binary, "models", "list", "--json"])[0])
        }
        wanted = ["*.json", "*.txt", "model.safetensors"]
        self.folders = {model: snapshot_download(repos[model], allow_patterns=wanted) for model in BATCHES}
        self.settings: dict[str, str] = {}

    def hearsay(self, precision: str = "bf16", model: str = SWEEP_MODEL) -> Hearsay:
        return Hearsay(self.binary, model, precision, self.threads)

    def llama(self, precision: str = "bf16", model: str = SWEEP_MODEL) -> llama.LlamaCpp:
        file = self.work / f"{model}-{PRECISIONS[precision]}.gguf"
        kind = PRECISIONS[precision]
        if not file.exists():
            part = file.with_suffix(".part")
            llama_server.convert(self.source, Path(self.folders[model]), part, kind)
            part.rename(file)
        return llama.LlamaCpp(self.programs, file, self.threads)

    def transformers(self, model: str, dtype: str, **job: object) -> Figures:
        job |= {"folder": self.folders[model], "threads": self.threads, "dtype": dtype}
        output, usage = run([sys.executable, HERE / "padded.py"], job)
        return dict(json.loads(output)) | usage

    def candle(self, model: str, batch: Batch) -> Figures:
        output, usage = run([self.stock, self.folders[model], *asdict(batch).values()], RAYON_NUM_THREADS=self.threads)
        return batch.speeds(*json.loads(output)) | usage

    def tune(self, what: str, choices: list[str], measure: Callable[[str], Figures], figure: str, count: int) -> None:
        runs = self.log.rounds(f"tuning {what}", {choice: partial(measure, choice) for choice in choices}, count)
        best = min if figure == "seconds" else max
        self.settings[what] = best(runs, key=lambda choice: statistics.median(run[figure] for run in runs[choice]))

    def tune_peers(self, stages: Stages) -> None:
        """Chooses each peer's fastest settings, from short runs of the sweep's model."""
        short = Batch(3, 128, 1)
        tiny = asdict(Batch(4, 16, 1))
        for precision in PRECISIONS:
            prefill = partial(self.llama(precision).prefill, short)
            self.tune(f"{precision} prefill", llama.PREFILL_SETTINGS, prefill, "prefill", 3)
        self.tune("llama-server", llama.SERVER_SETTINGS, partial(self.llama().sweep, opening(stages)), "seconds", 1)

        dtypes = ["float32", "bfloat16"]
        padded = partial(self.transformers, SWEEP_MODEL, batch=tiny)
        self.tune("transformers", dtypes, padded, "prefill", 1)
        self.tune("transformers alone", dtypes, partial(padded, batch=asdict(Batch(1, 8, 8))), "decode", 1)

    def batch(self, model: str, batch: Batch) -> dict[str, list[Json]]:
        contenders: Contenders = {}
        for precision in PRECISIONS:
            flags = self.settings[f"{precision} prefill"]
            contenders[f"hearsay {precision}"] = partial(self.hearsay(precision, model).batch, batch)
            contenders[f"llama.cpp {precision}"] = partial(self.llama(precision, model).batch, batch, flags)
        dtype = self.settings["transformers alone" if batch.sequences == 1 else "transformers"]
        contenders["transformers"] = partial(self.transformers, model, dtype, batch=asdict(batch))
        if model == SWEEP_MODEL:
            contenders["candle"] = partial(self.candle, model, batch)
        return self.log.rounds(f"{model} {batch}", contenders, self.count)

    def sweep(self, stages: Stages) -> dict[str, list[Json]]:
        contenders: Contenders = {}
        for precision in PRECISIONS:
            flags = self.settings["llama-server"]
            contenders[f"hearsay {precision}"] = partial(self.hearsay(precision).sweep, stages)
            contenders[f"llama.cpp {precision}"] = partial(self.llama(precision).sweep, stages, flags)
        return self.log.rounds("sweep", contenders, self.count)

    def measure(self) -> tables.Results:
        ours = self.hearsay()
        recorded = self.log.get("recording", partial(ours.record, HERE / "sweep.toml"))
        job = {"folder": self.folders[SWEEP_MODEL], "stages": equal_work(recorded["stages"])}
        stages: Any = json.loads(run([sys.executable, HERE / "padded.py"], job)[0])
        self.tune_peers(stages)
        alone: Contenders = {"peaks": ours.peaks}
        alone |= {f"first token {precision}": self.hearsay(precision).first_token for precision in PRECISIONS}
        short: Contenders = {
            "hearsay bf16": partial(ours.sweep, opening(stages)),
            "transformers": partial(
                self.transformers, SWEEP_MODEL, self.settings["transformers"], stages=opening(stages)
            ),
        }
        return tables.Results(
            alone=self.log.rounds("alone", alone, self.count + 2),
            sweep=self.sweep(stages),
            batches={(model, batch): self.batch(model, batch) for model in BATCHES for batch in BATCHES[model]},
            opening=self.log.rounds("opening", short, self.count),
            recorded=recorded,
            settings=self.settings,
            threads=self.threads,
            configs={model: json.loads(Path(path, "config.json").read_text()) for model, path in self.folders.items()},
        )


def build() -> tuple[Path, Path]:
    command = ["cargo", "build", "--release", "--locked", "--bin", "hearsay", "--bench", "stock"]
    # The stock models are a peer, so they are timed fully optimised.
    command += ["--config", "profile.release.package.candle-transformers.opt-level=3"]
    command += ["--message-format", "json-render-diagnostics"]
    lines = subprocess.run(command, cwd=HERE, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    built = {line["target"]["name"]: line["executable"] for line in map(json.loads, lines) if line.get("executable")}
    return Path(built["hearsay"]), Path(built["stock"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--llama-cpp", type=Path, required=True, help="the folder of llama.cpp's source, built with -DGGML_NATIVE=ON"
    )
    parser.add_argument(
        "--llama-programs", type=Path, help="the folder of llama.cpp's programs (default: build/bin in its source)"
    )
    parser.add_argument(
        "--threads", type=int, default=len(os.sched_getaffinity(0)), help="threads for each engine (default: all)"
    )
    parser.add_argument("--rounds", type=int, default=3, help="how many times to measure each workload (default: 3)")
    parser.add_argument(
        "--work", type=Path, default=HERE.parent / "target/peers", help="the folder for GGUF files and the log"
    )
    parser.add_argument("--write", action="store_true", help="put the tables into docs/performance.md")
    arguments = parser.parse_args()
    parts = tables.render(Bench(arguments).measure())
    print("\n\n".join(parts.values()))
    if arguments.write:
        page = HERE.parent / "docs/performance.md"
        page.write_text(tables.replace_tables(parts, page.read_text()))


if __name__ == "__main__":
    main()
