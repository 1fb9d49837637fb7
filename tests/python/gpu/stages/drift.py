"""Measures how far label probabilities move between a batch of 1 and a batch of 256, on a model of an 8B's shape."""

import math
import re
import statistics

from tests.python.binary import Json, infer, output, user
from tests.python.gpu.context import Context, rounded
from tests.python.gpu.models import llama_8b, random_letters, release_memory


def tolerance_of_verify(context: Context) -> float:
    found = re.search(r"([\d.]+)\s+on\s+a\s+GPU", output(context.hearsay, "verify", "--help"))
    assert found, "`hearsay verify --help` states no tolerance"
    return float(found[1])


def run(context: Context) -> None:
    folder, model = llama_8b(context)
    del model
    release_memory(context)
    # As in a study, four questions share each story.
    count = 16 if context.is_rehearsal else 256
    texts = [
        random_letters(100 + 3 * (number // 4 * 4), number // 4) + random_letters(30, 1000 + number)
        for number in range(count)
    ]
    requests: list[Json] = [{"messages": user(text), "choices": ["A", "B"]} for text in texts]

    def log_odds(*flags: str) -> list[float]:
        replies = infer(context.hearsay, folder, requests, "--device", context.device, *flags)
        return [reply["logprobs"][0] - reply["logprobs"][1] for reply in replies]

    pairs = list(zip(log_odds("--max-batch", "1", "--no-prefix-reuse"), log_odds("--max-batch", "256"), strict=True))
    in_log_odds = [abs(a - b) for a, b in pairs]
    in_probability = [abs(math.tanh(a / 2) - math.tanh(b / 2)) / 2 for a, b in pairs]
    for name, gaps in [("log_odds", in_log_odds), ("probability", in_probability)]:
        context.record(name, {"median": rounded(statistics.median(gaps)), "largest": rounded(max(gaps))})
    context.record("changed_answers", {"changed": sum((a > 0) != (b > 0) for a, b in pairs), "of": count})
    # A probability moves most at even odds, by a quarter of the change in its log-odds.
    at_even_odds = max(in_log_odds) / 4
    context.record("largest_at_even_odds", rounded(at_even_odds))
    context.require(at_even_odds <= tolerance_of_verify(context), "the drift is beyond what `verify` allows")
