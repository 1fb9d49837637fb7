"""Runs the real CUDA binary on a stand-in for the driver and cuBLAS, which hands our kernels to the emulator.

This executes our launcher, cudarc and candle's CUDA backend on the CPU. It is not a run on a GPU, and it says nothing
about speed. It needs Linux, a C++ compiler and binutils. The headers come from CUDA_HOME, or else from
scripts/cuda-toolkit. The binary must have the `cuda` feature, and the `weights` check downloads SmolLM2-135M.
"""

import json
import math
import sys
import tempfile
import time
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from tests.python.binary import EXAMPLES, KERNEL_GROUPS, Json, argument_parser
from tests.python.stand_in import library, misuse, models
from tests.python.stand_in.library import Outcome

EXPERT_KERNELS = {"route_tokens", "sort_slots", "experts_32", "experts_128", "sum_slots"}
STUDY = """version = 1
scenarios = ["the-pitch"]
simulator = "simulator"
judge = "simulator"
assistants = ["dense", "mixture"]
conditions = ["blind", "observer", "neutral", "turns"]
answer_tokens = 4
judge_test_items = 2
advice_tokens = 0

[conversation]
turns = 2
turn_tokens = 8
"""

# This bounds the shift in a tiny model's probabilities when only the batches change. The stand-in's products do not
# depend on the batch, but a token that is alone in its chunk takes the decode kernel, which rounds differently.
BATCH_TOLERANCE = 0.0005

CARD_BYTES = 8 << 30

# candle's quantised products keep at least this many bytes of scratch memory for each handle on a device.
QUANTISED_SCRATCH = 16 << 20

# The real model is asked for the likelihood of each of these replies.
CHOICES = [*"ABCDI", *"The She He They It This Based Answer Yes No What".split()]

# An example's id and an assistant's name map to the probabilities of the example's options.
Verdicts = dict[tuple[str, str], list[float]]

folder_numbers = count()


def expect(condition: object, problem: object) -> None:
    if not condition:
        raise SystemExit(f"failed: {problem}")


@dataclass
class Harness:
    hearsay: Path
    folder: Path
    capability: int

    def new_path(self, name: str) -> str:
        return str(self.folder / f"{name}-{next(folder_numbers)}")

    def attempt(self, *arguments: str, **variables: str) -> Outcome:
        """Runs a command that may fail. Its call cache is empty, unless `variables` name another one."""
        defaults = {"LD_LIBRARY_PATH": str(self.folder / "lib"), "STAND_IN_CAPABILITY": str(self.capability)}
        defaults["HEARSAY_CACHE"] = self.new_path("cache")
        return library.run([str(self.hearsay), *arguments], self.folder, defaults | variables)

    def succeed(self, *arguments: str, **variables: str) -> Outcome:
        outcome = self.attempt(*arguments, **variables)
        expect(outcome.status == 0, f"`{' '.join(arguments)}` ended with {outcome.status}:\n{outcome.stderr}")
        expect(not outcome.faults, outcome.faults[:5])
        expect("failed their check" not in outcome.stderr or "STAND_IN_BROKEN" in variables, outcome.stderr)
        return outcome

    def score(self, *arguments: str, **variables: str) -> tuple[Outcome, Verdicts]:
        """Runs `hearsay run` or `hearsay eval` into a new folder."""
        out = self.new_path("run")
        outcome = self.succeed(*arguments, "--out", out, "--json", **variables)
        counts = json.loads(outcome.stdout)
        expect(counts["failed"] == 0 and counts["verdicts"] > 0, counts)
        lines = map(json.loads, self.succeed("export", out, "--format", "jsonl", "--out", "-").stdout.splitlines())
        verdicts = {
            (line["id"], verdict["model"]): verdict["probabilities"] for line in lines for verdict in line["verdicts"]
        }
        return outcome, verdicts


def evaluate(model: str, examples: int, device: str = "cuda:0") -> list[str]:
    return ["eval", EXAMPLES, "--model", model, "--limit", str(examples), "--device", device]


def largest_shift(ours: Verdicts, expected: Verdicts) -> float:
    expect(ours.keys() == expected.keys(), "the runs scored different examples")
    return max(abs(a - b) for key in ours for a, b in zip(ours[key], expected[key], strict=True))


def count_changed(ours: Verdicts, expected: Verdicts) -> int:
    return sum(ours[key].index(max(ours[key])) != theirs.index(max(theirs)) for key, theirs in expected.items())


def distance(ours: list[float], expected: list[float]) -> float:
    """Returns the root mean square of the differences."""
    return math.dist(ours, expected) / math.sqrt(len(expected))


def check_misuse(harness: Harness) -> str:
    """The other checks expect no faults, which means something only if the stand-in can find one."""
    command = [sys.executable, misuse.__file__, str(harness.folder / "lib/stand_in.so")]
    outcome = library.run(command, harness.folder, {})
    expected = misuse.FAULTS
    expect(outcome.status == 0 and len(outcome.faults) == len(expected), outcome.stderr)
    expect(all(map(str.endswith, outcome.faults, expected)), outcome.stderr)
    return f"the stand-in notices {len(expected)} misuses of it"


def check_doctor(harness: Harness) -> str:
    report = json.loads(harness.succeed("doctor", "--json").stdout)
    expect([device["name"] for device in report["devices"]] == ["cuda:0", "cuda:1", "cpu"], report["devices"])
    for device in report["devices"][:2]:
        expect(device["hardware"] == "Stand-in (not a GPU)" and device["free_bytes"] == CARD_BYTES, device)
        expect([check["kernels"] for check in device["checks"]] == ["candle", *KERNEL_GROUPS], device)
    expect(report["backend"] == "+".join(["candle/cuda", *KERNEL_GROUPS]), report["backend"])
    return "both devices pass every group of kernels"


def compare_with_cpu(harness: Harness, verdicts: Verdicts, precision: str) -> str:
    """Requires verdicts to be at most twice as far from the CPU's in f32 as those of candle's plain operations."""
    command = [*evaluate("mixture", 4, "cpu"), "--precision"]
    expected = harness.score(*command, "f32")[1]
    shift = largest_shift(verdicts, expected)
    reference_error = largest_shift(harness.score(*command, precision, HEARSAY_KERNELS="candle")[1], expected)
    finding = f"probabilities within {shift:.4f} of the CPU's (candle's plain {precision}: {reference_error:.4f})"
    expect(shift <= 2 * reference_error, finding)
    return finding


def check_fallback(harness: Harness) -> str:
    outcome, verdicts = harness.score(*evaluate("mixture", 4), STAND_IN_BROKEN="sum_slots")
    warnings = [line for line in outcome.stderr.splitlines() if "failed their check" in line]
    expect(len(warnings) == 1 and warnings[0].startswith("warning: the experts kernels"), outcome.stderr)
    expect("prefill_64" in outcome.kernels(0) and not outcome.kernels(0) & EXPERT_KERNELS, outcome.kernels(0))
    return f"a broken kernel disables only its own group; {compare_with_cpu(harness, verdicts, 'bf16')}"


def check_quantised(harness: Harness) -> str:
    outcome, verdicts = harness.score(*evaluate("mixture", 4), "--precision", "q8")
    expect({"get_rows_q8_0", "quantised_experts_128"} <= outcome.kernels(0), outcome.kernels(0))
    return f"with 8-bit weights and experts, {compare_with_cpu(harness, verdicts, 'q8')}"


def check_study(harness: Harness) -> str:
    (harness.folder / "study.toml").write_text(STUDY)
    alone, expected = harness.score("run", "study.toml", "--device", "cuda:0")
    both, verdicts = harness.score("run", "study.toml", "--device", "cuda:0,cuda:1")
    wanted = {"prefill_64", "decode_64", "copy_pages", "read_logits", *EXPERT_KERNELS}
    for kernels in [alone.kernels(0), both.kernels(0), both.kernels(1)]:
        expect(wanted <= kernels, f"a device never launched {wanted - kernels}")
    expect(not alone.kernels(1), "a run on cuda:0 used cuda:1")
    counts = json.loads(both.stdout)
    expect(counts["models_loaded"] == 3 and counts["verdicts"] == 2 * counts["examples"], counts)
    shift = largest_shift(verdicts, expected)
    expect(shift <= BATCH_TOLERANCE, f"a second device moved a probability by {shift}")
    return f"{counts['calls']['computed']} calls on one device and on two; probabilities within {shift:.4f}"


def step_sizes(outcome: Outcome) -> list[int]:
    """Returns the number of tokens in each step after the last refused allocation, repeated for each layer."""
    sizes: list[int] = []
    for event in outcome.events:
        if event.kind == "out of memory":
            sizes.clear()
        elif event.detail.startswith("rotate_and_store "):
            sizes.append(int(event.detail.split()[1]))
    return sizes


def check_memory(harness: Harness) -> str:
    command = [*evaluate("dense", 16), "--no-prefix-reuse"]
    normal, expected = harness.score(*command)
    short, verdicts = harness.score(*command, STAND_IN_SHORTAGE=f"1 100 {3 << 20}")
    warning = "ran out of memory"
    expect(warning in short.stderr and warning not in normal.stderr, short.stderr + normal.stderr)
    shift = largest_shift(verdicts, expected)
    expect(shift <= BATCH_TOLERANCE, f"running out of memory moved a probability by {shift}")
    sizes = step_sizes(short)
    full = max(step_sizes(normal))
    expect(sizes[0] <= full // 2 and max(sizes) == full, f"steps of {full} tokens became {sizes}")

    sequential, _ = harness.score(*evaluate("dense", 1), "--model", "mixture")
    free = {int(event.detail) for event in sequential.events if event.kind == "free memory"}
    expect(free == {CARD_BYTES}, f"a model did not give all its memory back: {free}")

    # candle keeps some scratch memory for quantised products, which every later model must use again.
    sequential, _ = harness.score(
        *evaluate("dense", 1), "--model", "mixture", "--model", "simulator", "--precision", "q8"
    )
    *_, before_last = (int(event.detail) for event in sequential.events if event.kind == "free memory")
    expect(CARD_BYTES - before_last < 2 * QUANTISED_SCRATCH, f"each quantised model kept memory: {before_last}")

    refused = harness.attempt(*command, "--out", harness.new_path("run"), STAND_IN_MEMORY=str(1 << 30))
    expect(refused.status != 0 and "needs at least" in refused.stderr and not refused.kernels(0), refused.stderr)
    return f"steps fell to {sizes[0]} tokens and grew back to {full}; probabilities within {shift:.4f}"


def check_wrong_card(harness: Harness) -> str:
    def run_with(**variables: str) -> Outcome:
        return harness.attempt(*evaluate("dense", 1), "--out", harness.new_path("run"), **variables)

    # A build for 8.0 runs on later cards, except for candle's quantised kernels, so hearsay only warns in that case.
    is_oldest = harness.capability == 80
    other = 90 if is_oldest else 80
    card = run_with(STAND_IN_CAPABILITY=str(other))
    expect(f"CUDA_COMPUTE_CAP={other}" in card.stderr and (card.status == 0) == is_oldest, card.stderr)
    driver = run_with(STAND_IN_DRIVER="11080")
    expect(driver.status != 0 and "the driver supports CUDA 11.8" in driver.stderr, driver.stderr)
    expect(not card.faults + driver.faults, card.faults + driver.faults)
    return "the messages name a wrong compute capability and an old driver"


def check_cache(harness: Harness) -> str:
    cache = harness.new_path("cache")
    first_folder = harness.new_path("run")

    def calls(card: str, out: str, *conditions: str) -> Json:
        command = ["eval", "cases.jsonl", "--model", "dense", "--device", "cuda:0", "--out", out, "--json"]
        command += [f"--condition={condition}" for condition in conditions]
        counts: Json = json.loads(harness.succeed(*command, STAND_IN_NAME=card, HEARSAY_CACHE=cache).stdout)["calls"]
        return counts

    case = {"question": "Why?", "options": ["To help", "To hide"], "answer": "A"}
    cases = [{"account": f"She left, says the {name} account.", "condition": name} for name in ["neutral", "observer"]]
    (harness.folder / "cases.jsonl").write_text("".join(json.dumps(case | fields) + "\n" for fields in cases))
    first = calls("Stand-in A", first_folder, "neutral")
    expect(first["computed"] > 0, first)
    expect(
        calls("Stand-in A", harness.new_path("run"), "neutral")["computed"] == 0, "a card did not reuse its own calls"
    )
    expect(calls("Stand-in B", harness.new_path("run"), "neutral") == first, "a card reused another kind's calls")
    resumed = calls("Stand-in C", first_folder, "neutral", "observer")
    expect(resumed == first, f"a run that was resumed on another card made these calls: {resumed}")
    report = harness.succeed("report", first_folder, "--json").stdout
    expect("Stand-in A" in report and "Stand-in C" in report, "the report does not name both cards")
    return "each kind of card has its own calls, and a run folder resumes on another"


@dataclass
class RealScores:
    verdicts: Verdicts
    # This flat list holds the logarithms of all the verdicts' probabilities.
    verdict_logprobs: list[float]
    # This flat list holds the log-probabilities of CHOICES for one example after another.
    choice_logprobs: list[float]


def score_real_model(harness: Harness, flags: list[str], **variables: str) -> RealScores:
    flags = ["--model", "smollm2-135m", "--kv-tokens", "16384", *flags]
    outcome, verdicts = harness.score("eval", EXAMPLES, "--condition=neutral", "--limit=8", *flags, **variables)
    expect(("prefill_64" in outcome.kernels(0)) == ("cuda:0" in flags), "the wrong kernels ran")
    lines = harness.succeed("infer", "requests.jsonl", *flags, **variables).stdout.splitlines()
    return RealScores(
        verdicts,
        [math.log(probability) for key in sorted(verdicts) for probability in verdicts[key]],
        [logprob for line in lines for logprob in json.loads(line)["logprobs"]],
    )


def check_weights(harness: Harness) -> str:
    """Compares the CUDA binary with the CPU kernels on a real model, and allows for the rounding error of bf16.

    That error is measured with candle's plain bf16 operations on the CPU, which involve neither the stand-in nor our
    kernels. Our kernels round less often, but both errors are noisy, so ours may be 1.5 times as large.

    This model scores at chance, and a verdict averages over the orders of the options, which leaves it near a tie. So
    the model also reads the examples directly, where its log-probabilities differ by far more than rounding explains.
    """
    out = harness.new_path("run")
    harness.succeed(*evaluate("dense", 8, "cpu"), "--condition=neutral", "--out", out)
    chats = map(
        json.loads,
        harness.succeed("export", out, "--format", "sft", "--allow-invalid", "--out", "-").stdout.splitlines(),
    )
    requests = [json.dumps({"messages": chat["messages"][:-1], "choices": CHOICES}) for chat in chats]
    (harness.folder / "requests.jsonl").write_text("\n".join(requests))

    exact = score_real_model(harness, ["--device", "cpu", "--precision", "f32"])
    plain = score_real_model(harness, ["--device", "cpu", "--precision", "bf16"], HEARSAY_KERNELS="candle")
    ours = score_real_model(harness, ["--device", "cuda:0"])

    choices = exact.choice_logprobs
    error, reference_error = (distance(scores.choice_logprobs, choices) for scores in [ours, plain])
    expect(error <= 1.5 * reference_error, f"log-probabilities are off by {error}, and bf16 explains {reference_error}")
    # Each example is compared with the one that is half the list away, which belongs to another scenario.
    middle = len(requests) // 2 * len(CHOICES)
    spread = distance(choices, choices[middle:] + choices[:middle])
    expect(spread > 3 * reference_error, f"examples differ by only {spread}, so a wrong answer could pass")
    finding = (
        f"log-probabilities off by {error:.3f} (plain bf16: {reference_error:.3f}; between examples: {spread:.3f})"
    )

    # There are few verdicts, so their errors are noisier and get a wider margin.
    error, reference_error = (distance(scores.verdict_logprobs, exact.verdict_logprobs) for scores in [ours, plain])
    expect(
        error <= 2 * reference_error,
        f"verdicts' log-probabilities are off by {error}, and bf16 explains {reference_error}",
    )
    return (
        f"{finding}; those of verdicts by {error:.4f} (plain bf16: {reference_error:.4f}); probabilities within "
        f"{largest_shift(ours.verdicts, exact.verdicts):.4f}; {count_changed(ours.verdicts, exact.verdicts)} of "
        f"{len(exact.verdicts)} verdicts change (plain bf16: {count_changed(plain.verdicts, exact.verdicts)})"
    )


CHECKS = {
    "misuse": check_misuse,
    "doctor": check_doctor,
    "fallback": check_fallback,
    "quantised": check_quantised,
    "study": check_study,
    "memory": check_memory,
    "wrong-card": check_wrong_card,
    "cache": check_cache,
    "weights": check_weights,
}


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"any of {', '.join(CHECKS)} (default: all)")
    args = parser.parse_args()
    for name in args.checks:
        if name not in CHECKS:
            parser.error(f"there is no check `{name}`")
    hearsay = Path(args.hearsay)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        library.build(hearsay, folder / "lib")
        models.write_dense(folder / "dense")
        models.write_mixture(folder / "mixture")
        models.write_simulator(folder / "simulator")
        harness = Harness(hearsay, folder, library.built_capability(hearsay))
        for name in args.checks or CHECKS:
            started = time.monotonic()
            finding = CHECKS[name](harness)
            print(f"{name} ({time.monotonic() - started:.0f} s): {finding}", flush=True)


if __name__ == "__main__":
    main()
