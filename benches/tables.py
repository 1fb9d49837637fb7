"""Renders the benchmark's measurements as Markdown."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median

from workloads import LABELS, PRECISIONS, PREFILL_SEQUENCES, Batch, Json

PHASES = ["products", "attention", "sampling", "scheduling"]
PEERS = ["llama.cpp", "ik_llama.cpp", "transformers", "candle"]


@dataclass
class Comparison:
    """Holds one figure of one workload, for hearsay and for the fastest peer."""

    model: str
    # The sweep has no batch.
    batch: Batch | None
    precision: str
    figure: str
    # This has one run of each peer, under its name and setting.
    trial: dict[str, Json]
    peer: str
    ours: list[Json]
    theirs: list[Json]

    def label(self, sweep: str = "the sweep") -> str:
        if self.batch is None:
            return sweep
        return f"{LABELS[self.model]} {self.figure}, {self.batch.sequences} × {self.batch.prompt}"

    def format(self, value: float) -> str:
        return number(value) + " s" * (self.figure == "seconds")


@dataclass
class Results:
    alone: dict[str, list[Json]]
    comparisons: list[Comparison]
    recorded: Json
    threads: int
    configs: dict[str, Json]

    def peak(self, figure: str) -> float:
        return float(max(run[figure] for run in self.alone["peaks"]))

    def rows(self) -> list[Comparison]:
        """Puts the precisions of each workload next to each other."""
        labels = [each.label() for each in self.comparisons]
        return sorted(self.comparisons, key=lambda each: labels.index(each.label()))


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


def against_fastest(results: Results) -> str:
    def row(each: Comparison) -> list[str]:
        pair = each.ours, each.theirs
        speeds = [each.format(median_of(side, each.figure)) for side in pair]
        memory = " / ".join(f"{median_of(side, 'memory') / 1e9:.2f}" for side in pair) * (each.figure != "prefill")
        peer, _, setting = each.peer.partition(" ")
        peer += f" `{setting}`" * bool(setting)
        return [each.label("**the sweep**"), each.precision, *speeds, ratio(*pair, each.figure), memory, peer]

    header = ["tokens/s, or seconds", "weights", "hearsay", "peer", "ratio", "peak GB, ours / theirs", "fastest peer"]
    return table(header, map(row, results.rows()))


def each_peer(results: Results) -> str:
    def cell(each: Comparison, peer: str) -> str:
        values = [run[each.figure] for name, run in each.trial.items() if name.split()[0] == peer]
        if peer == "hearsay" and not values:
            values = [median_of(each.ours, each.figure)]
        return each.format((min if each.figure == "seconds" else max)(values)) if values else ""

    names = ["hearsay", *PEERS]
    rows = [
        [each.label("the sweep's opening"), each.precision, *(cell(each, name) for name in names)]
        for each in results.rows()
        if each.figure != "decode" or (each.batch and each.batch.sequences == PREFILL_SEQUENCES)
    ]
    return table(["tokens/s, or seconds", "weights", *names], rows)


def profile(results: Results) -> str:
    def row(each: Comparison) -> list[str]:
        prefix = f"{each.figure}_" if each.batch else ""
        run = sorted(each.ours, key=lambda run: run[f"{prefix}seconds"])[len(each.ours) // 2]
        run = {key.removeprefix(prefix): value for key, value in run.items() if key.startswith(prefix)}
        config = results.configs[each.model]
        hidden = config["hidden_size"]
        group = config["num_attention_heads"] / config["num_key_value_heads"]
        layers = config["num_hidden_layers"] * hidden * (3 * config["intermediate_size"] + (2 + 2 / group) * hidden)
        head = config["vocab_size"] * hidden
        operations = 2 * (run["computed_tokens"] * layers + run["generated_tokens"] * head)
        shares = [run[f"{phase}_seconds"] / run["seconds"] for phase in PHASES[:2]]
        shares += [1 - sum(shares)]
        shares += [operations / run["products_seconds"] / results.peak(f"{each.precision}_operations")]
        return [each.label(), each.precision, *(f"{share:.0%}" for share in shares)]

    rows = [row(each) for each in results.rows() if each.batch is None or each.batch.sequences > 1]
    return table(["", "weights", "products", "attention", "the rest", "products' share of the peak"], rows)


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
    floats, words, octets, bandwidth = (
        results.peak(key) / 1e9 for key in ["f32_operations", "bf16_operations", "q8_operations", "bytes"]
    )
    peaks = f"{floats:.0f} Gop/s in f32, {words:.0f} at 16 bits and {octets:.0f} at 8; {bandwidth:.1f} GB/s"
    prompt, generated = (sum(call.get(key, 0) for call in calls) for key in ["prompt_tokens", "completion_tokens"])
    rows = [
        ["CPU", f"{machine['hardware']}, {results.threads} threads, `{machine['kernels']}` kernels"],
        ["its peaks", peaks],
        ["the sweep", f"{len(calls)} calls, {prompt:,} prompt tokens, {generated:,} generated"],
    ]
    return table(["", ""], rows)


def render(results: Results) -> dict[str, str]:
    return {part.__name__: part(results) for part in [against_fastest, each_peer, setup, profile, host]}


def replace_tables(parts: dict[str, str], page: str) -> str:
    """Returns the page with each part in place of the table under that part's marker comment."""
    for name, text in parts.items():
        found = re.search(rf"<!-- {name} -->\n\n((?:\|.*\n)*)", page)
        if found is None:
            raise ValueError(f"the page has no marker <!-- {name} -->")
        page = page[: found.start(1)] + text + "\n" + page[found.end(1) :]
    return page
