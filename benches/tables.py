"""Renders the benchmark's measurements as Markdown."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import median

from workloads import PREFILL_SEQUENCES, SWEEP_MODEL, Batch, Json

# A contender's name maps to its figures in each round.
Runs = dict[str, list[Json]]
PRECISIONS = ["bf16", "q8"]
PHASES = ["products", "attention", "sampling", "scheduling"]


@dataclass
class Results:
    alone: Runs
    batches: dict[tuple[str, Batch], Runs]
    sweep: Runs
    opening: Runs
    recorded: Json
    settings: dict[str, str]
    threads: int
    configs: dict[str, Json]

    def peak(self, figure: str) -> float:
        return float(max(run[figure] for run in self.alone["peaks"]))

    def workloads(self) -> Iterator[tuple[str, str, Batch, Runs]]:
        """Yields each table row's label, the name of its figure, its batch and its measurements."""
        for (model, batch), runs in self.batches.items():
            size = model.rpartition("-")[2].upper()
            if batch.sequences == PREFILL_SEQUENCES:
                yield f"{size} prefill, {batch.sequences} × {batch.prompt}", "prefill", batch, runs
            yield f"{size} decode, {batch.sequences} × {batch.prompt}", "decode", batch, runs


def median_of(runs: list[Json], figure: str) -> float:
    return float(median(run[figure] for run in runs))


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in [header, *rows]]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def number(value: float) -> str:
    return f"{value:.1f}" if value < 100 else f"{value:.0f}"


def ratio(ours: list[Json], theirs: list[Json], figure: str) -> str:
    """Formats the ratio of the medians, and the range of the ratios over the rounds. Above 1, hearsay is faster."""
    power = -1 if figure == "seconds" else 1
    value = (median_of(ours, figure) / median_of(theirs, figure)) ** power
    each = [(a[figure] / b[figure]) ** power for a, b in zip(ours, theirs, strict=True)]
    return f"{value:.2f}× ({min(each):.2f}–{max(each):.2f})"


def against_llama(results: Results) -> str:
    def rows(label: str, runs: Runs, figure: str) -> Iterator[list[str]]:
        for precision in PRECISIONS:
            pair = runs[f"hearsay {precision}"], runs[f"llama.cpp {precision}"]
            ours, theirs = (median_of(side, "memory") / 1e9 for side in pair)
            memory = f"{ours:.2f} / {theirs:.2f}"
            speeds = [number(median_of(side, figure)) + " s" * (figure == "seconds") for side in pair]
            yield [label, precision, *speeds, ratio(*pair, figure), "" if figure == "prefill" else memory]

    lines = list(rows("**the sweep**", results.sweep, "seconds"))
    for label, figure, _, runs in results.workloads():
        lines += rows(label, runs, figure)
    return table(["tokens/s, or seconds", "weights", "hearsay", "llama.cpp", "ratio", "peak GB, ours / theirs"], lines)


def against_others(results: Results) -> str:
    def row(label: str, runs: Runs, figure: str) -> list[str]:
        unit = " s" * (figure == "seconds")
        ours = runs["hearsay bf16"]
        cells = [label, number(median_of(ours, figure)) + unit]
        for theirs in (runs.get(peer) for peer in ["transformers", "candle"]):
            cells += [number(median_of(theirs, figure)) + unit, ratio(ours, theirs, figure)] if theirs else ["", ""]
        return cells

    rows = [row("the sweep's opening", results.opening, "seconds")]
    rows += [row(label, runs, figure) for label, figure, _, runs in results.workloads()]
    return table(["tokens/s, or seconds", "hearsay, bf16", "transformers", "ratio", "stock candle", "ratio"], rows)


def profile(results: Results) -> str:
    def row(label: str, model: str, precision: str, runs: Runs, prefix: str = "") -> list[str]:
        ours = runs[f"hearsay {precision}"]
        run = sorted(ours, key=lambda run: run[f"{prefix}seconds"])[len(ours) // 2]
        run = {key.removeprefix(prefix): value for key, value in run.items()}
        config = results.configs[model]
        hidden = config["hidden_size"]
        group = config["num_attention_heads"] / config["num_key_value_heads"]
        layers = config["num_hidden_layers"] * hidden * (3 * config["intermediate_size"] + (2 + 2 / group) * hidden)
        head = config["vocab_size"] * hidden
        seconds = run["seconds"]
        operations = 2 * (run["computed_tokens"] * layers + run["generated_tokens"] * head) / seconds
        shares = [run[f"{phase}_seconds"] / seconds for phase in PHASES[:2]]
        shares += [1 - sum(shares)]
        shares += [operations / results.peak("integer_operations" if precision == "q8" else "float_operations")]
        return [label, precision, *(f"{share:.0%}" for share in shares)]

    rows = [row("the sweep", SWEEP_MODEL, precision, results.sweep) for precision in PRECISIONS]
    for label, figure, _, runs in results.workloads():
        model = next(model for (model, _), other in results.batches.items() if other is runs)
        if figure == "prefill" and model == SWEEP_MODEL:
            rows += [row(label, model, precision, runs, "prefill_") for precision in PRECISIONS]
    return table(["", "weights", "products", "attention", "the rest", "of peak arithmetic"], rows)


def host(results: Results) -> str:
    run = results.recorded["profile"]
    share = (run["main_thread_seconds"] + sum(run[f"{phase}_seconds"] for phase in PHASES[2:])) / run["seconds"]
    first = [f"{median_of(results.alone[f'first token {name}'], 'seconds'):.2f} s at {name}" for name in PRECISIONS]
    rows = [
        ["scheduling, sampling, templating, tokenising and storage, as a share of a run", f"{share:.1%}"],
        ["first token of 360M, from the start of the process, with its files in the page cache", ", ".join(first)],
    ]
    return table(["", "measured"], rows)


def setup(results: Results) -> str:
    machine = results.alone["peaks"][0]
    calls = [call["reply"] for stage in results.recorded["stages"] for call in stage]
    floats, integers, bandwidth = (
        results.peak(key) / 1e9 for key in ["float_operations", "integer_operations", "bytes"]
    )
    prompt, generated = (sum(call.get(key, 0) for call in calls) for key in ["prompt_tokens", "completion_tokens"])
    rows = [
        ["CPU", f"{machine['hardware']}, {results.threads} threads, `{machine['kernels']}` kernels"],
        ["its peaks", f"{floats:.0f} GFLOP/s in f32, {integers:.0f} Gop/s in 16-bit integers, {bandwidth:.1f} GB/s"],
        ["the sweep", f"{len(calls)} calls, {prompt:,} prompt tokens, {generated:,} generated"],
        ["the peers' best settings", "; ".join(f"{what} `{flags}`" for what, flags in results.settings.items())],
    ]
    return table(["", ""], rows)


def render(results: Results) -> dict[str, str]:
    return {part.__name__: part(results) for part in [against_llama, against_others, setup, profile, host]}


def replace_tables(parts: dict[str, str], page: str) -> str:
    """Returns the page with each part in place of the table under that part's marker comment."""
    for name, text in parts.items():
        found = re.search(rf"<!-- {name} -->\n\n((?:\|.*\n)*)", page)
        if found is None:
            raise ValueError(f"the page has no marker <!-- {name} -->")
        page = page[: found.start(1)] + text + "\n" + page[found.end(1) :]
    return page
