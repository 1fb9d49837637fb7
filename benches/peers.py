"""Runs hearsay and its peers in turns on this CPU, and writes the tables of docs/performance.md.

Each peer's settings are tuned on short runs. Each peer then does every workload once, and the fastest is compared with
hearsay in several more rounds.

It needs Linux, an idle machine, and the packages of llama.cpp's converter (torch, transformers, sentencepiece).
Measurements are kept in the work folder as they are made, so the same command resumes after a stop. Delete
log.jsonl in that folder to measure again.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import llama_server
import tables
from huggingface_hub import snapshot_download
from llama import IkLlamaCpp, LlamaCpp
from ours import Hearsay
from workloads import BATCHES, PRECISIONS, SWEEP_MODEL, Batch, Figures, Json, Stages, equal_work, opening, run

HERE = Path(__file__).resolve().parent
# llama.cpp's converter writes these types of GGUF file. The others are made by ik_llama.cpp's quantiser.
CONVERTED_TYPES = ["bf16", "f16", "q8_0"]
TUNING_BATCH = Batch(16, 16, 3)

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

    def trial(self, workload: str, contenders: Contenders) -> dict[str, Json]:
        return {name: self.get(f"{workload}: {name}, trial", measure) for name, measure in contenders.items()}


def fastest(trial: dict[str, Json], figure: str) -> str:
    return (min if figure == "seconds" else max)(trial, key=lambda name: trial[name][figure])


class Bench:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.source: Path = arguments.llama_cpp.resolve()
        self.work: Path = arguments.work.resolve()
        self.threads: int = arguments.threads
        self.count: int = arguments.rounds
        self.peers = [LlamaCpp((arguments.llama_programs or self.source / "build/bin").resolve(), self.threads)]
        if arguments.ik_programs:
            self.peers.append(IkLlamaCpp(arguments.ik_programs.resolve(), self.threads))
        self.binary, self.stock = build()
        self.work.mkdir(parents=True, exist_ok=True)
        # ik_llama.cpp writes a log into the current folder.
        os.chdir(self.work)
        self.log = MeasurementLog(self.work / "log.jsonl")
        run([self.binary, "models", "pull", *BATCHES])
        wanted = ["*.json", "*.txt", "model*.safetensors"]
        self.folders = {model: snapshot_download(model, allow_patterns=wanted) for model in BATCHES}

    def hearsay(self, precision: str = "bf16", model: str = SWEEP_MODEL) -> Hearsay:
        return Hearsay(self.binary, model, precision, self.threads)

    def gguf(self, peer: LlamaCpp, model: str, kind: str) -> Path:
        file = self.work / f"{model.partition('/')[2]}-{kind}.gguf"
        if not file.exists():
            part = file.with_suffix(".part")
            if kind in CONVERTED_TYPES:
                llama_server.convert(self.source, Path(self.folders[model]), part, kind)
            else:
                run([peer.programs / "llama-quantize", self.gguf(peer, model, "bf16"), part, kind])
            part.rename(file)
        return file

    def llama_batch(self, peer: LlamaCpp, model: str, setting: str, batch: Batch) -> Figures:
        kind, *flags = setting.split()
        return peer.batch(self.gguf(peer, model, kind), flags, batch)

    def llama_sweep(self, peer: LlamaCpp, setting: str, stages: Stages) -> Figures:
        kind, *flags = setting.split()
        return peer.sweep(self.gguf(peer, SWEEP_MODEL, kind), flags, stages)

    def transformers(self, model: str, dtype: str, **job: object) -> Figures:
        job |= {"folder": self.folders[model], "threads": self.threads, "dtype": dtype}
        output, usage = run([sys.executable, HERE / "padded.py"], job)
        return dict(json.loads(output)) | usage

    def candle(self, model: str, batch: Batch) -> Figures:
        output, usage = run([self.stock, self.folders[model], *asdict(batch).values()], RAYON_NUM_THREADS=self.threads)
        return batch.speeds(*json.loads(output)) | usage

    def best_setting(self, peer: LlamaCpp, model: str, precision: str, figure: str) -> str:
        settings = peer.settings[precision]
        choices: Contenders = {each: partial(self.llama_batch, peer, model, each, TUNING_BATCH) for each in settings}
        return fastest(self.log.trial(f"tuning {peer.name} on {model}", choices), figure)

    def best_dtype(self, sequences: int) -> str:
        batch = asdict(Batch(min(sequences, 4), 16, 4))
        dtypes = ["float32", "bfloat16"]
        choices: Contenders = {dtype: partial(self.transformers, SWEEP_MODEL, dtype, batch=batch) for dtype in dtypes}
        return fastest(
            self.log.trial(f"tuning transformers {batch}", choices), "prefill" if sequences > 1 else "decode"
        )

    def batch_peers(self, model: str, batch: Batch, precision: str) -> Contenders:
        """Each contender's name is that of a peer, followed by its setting."""
        peers: Contenders = {}
        for peer in self.peers:
            for setting in (self.best_setting(peer, model, precision, figure) for figure in batch.figures()):
                peers[f"{peer.name} {setting}"] = partial(self.llama_batch, peer, model, setting, batch)
        if precision == "bf16":
            dtype = self.best_dtype(batch.sequences)
            peers[f"transformers {dtype}"] = partial(self.transformers, model, dtype, batch=asdict(batch))
            if model == SWEEP_MODEL:
                peers["candle"] = partial(self.candle, model, batch)
        return peers

    def batch(self, model: str, batch: Batch, precision: str) -> list[tables.Comparison]:
        workload = f"{model} {batch} {precision}"
        ours: Contenders = {"hearsay": partial(self.hearsay(precision, model).batch, batch)}
        peers = self.batch_peers(model, batch, precision)
        trial = self.log.trial(workload, peers)
        winners = {figure: fastest(trial, figure) for figure in batch.figures()}
        runs = self.log.rounds(workload, ours | {name: peers[name] for name in winners.values()}, self.count)
        return [
            tables.Comparison(model, batch, precision, figure, trial, name, runs["hearsay"], runs[name])
            for figure, name in winners.items()
        ]

    def sweep_peers(self, precision: str, short: Stages) -> dict[str, Callable[[Stages], Figures]]:
        """A server's flags are tuned at q8, where that takes less time. They override those of its best prefill."""
        peers: dict[str, Callable[[Stages], Figures]] = {}
        for peer in self.peers:
            weights = {each: self.best_setting(peer, SWEEP_MODEL, each, "prefill") for each in PRECISIONS}
            tuning = {}
            for flags in peer.server_settings:
                setting = f"{weights['q8']} {flags}"
                measure = partial(self.llama_sweep, peer, setting, short)
                tuning[flags] = self.log.get(f"opening q8: {peer.name} {setting}, trial", measure)
            setting = f"{weights[precision]} {fastest(tuning, 'seconds')}"
            peers[f"{peer.name} {setting}"] = partial(self.llama_sweep, peer, setting)
        if precision == "bf16":
            dtype = self.best_dtype(len(short[0]))
            peers[f"transformers {dtype}"] = lambda stages: self.transformers(SWEEP_MODEL, dtype, stages=stages)
        return peers

    def sweep(self, stages: Stages, precision: str) -> tables.Comparison:
        short = opening(stages)
        ours = self.hearsay(precision).sweep
        peers = self.sweep_peers(precision, short)
        trial = self.log.trial(f"opening {precision}", {name: partial(peers[name], short) for name in peers})
        name = fastest(trial, "seconds")
        trial |= self.log.trial(f"opening {precision}", {"hearsay": partial(ours, short)})
        contenders: Contenders = {"hearsay": partial(ours, stages), name: partial(peers[name], stages)}
        runs = self.log.rounds(f"sweep {precision}", contenders, self.count)
        return tables.Comparison(SWEEP_MODEL, None, precision, "seconds", trial, name, runs["hearsay"], runs[name])

    def measure(self) -> tables.Results:
        ours = self.hearsay()
        recorded = self.log.get("recording", partial(ours.record, HERE / "sweep.toml"))
        job = {"folder": self.folders[SWEEP_MODEL], "stages": equal_work(recorded["stages"])}
        stages: Any = json.loads(run([sys.executable, HERE / "padded.py"], job)[0])
        alone: Contenders = {"peaks": ours.peaks}
        alone |= {f"first token {precision}": self.hearsay(precision).first_token for precision in PRECISIONS}
        workloads = [(model, batch, each) for model in BATCHES for batch in BATCHES[model] for each in PRECISIONS]
        batches = [comparison for workload in workloads for comparison in self.batch(*workload)]
        return tables.Results(
            alone=self.log.rounds("alone", alone, self.count),
            comparisons=[self.sweep(stages, precision) for precision in PRECISIONS] + batches,
            recorded=recorded,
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
    parser.add_argument("--ik-programs", type=Path, help="the folder of ik_llama.cpp's programs, to measure it too")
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
