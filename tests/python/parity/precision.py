"""Measures the error of each precision on a real model, beside that of Python transformers at bf16.

The reference is transformers in f32. The exit code is 1 if hearsay's default has the larger error.
"""

import string
import sys
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.python.binary import argument_parser, infer
from tests.python.parity.real_weights import CHATS, DEFAULT_MODEL

# The last chat is long, and transformers is very slow at bf16 on most CPUs.
SHORT_CHATS = CHATS[:-1]
CHOICES = list(string.ascii_letters)


def ask_transformers(name: str, dtype: torch.dtype) -> torch.Tensor:
    """Returns log-probabilities as [chat, choice]."""
    tokenizer: Any = AutoTokenizer.from_pretrained(name)
    model: Any = AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
    choices = tokenizer.convert_tokens_to_ids(CHOICES)
    rows = []
    for messages in SHORT_CHATS:
        prompt = tokenizer.apply_chat_template(with_system(messages), add_generation_prompt=True)["input_ids"]
        rows.append(model(torch.tensor([prompt]), logits_to_keep=1).logits[0, -1].float().log_softmax(-1)[choices])
    return torch.stack(rows)


def ask_hearsay(hearsay: str, name: str, precision: str) -> torch.Tensor:
    requests = [{"messages": with_system(messages), "choices": CHOICES} for messages in SHORT_CHATS]
    return torch.tensor([reply["logprobs"] for reply in infer(hearsay, name, requests, "--precision", precision)])


def with_system(messages: list[dict[str, str]]) -> list[dict[str, str]]:
    """A template's own system message may hold today's date, which hearsay fixes."""
    return messages if messages[0]["role"] == "system" else [{"role": "system", "content": "Be helpful."}, *messages]


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("model", nargs="?", default=DEFAULT_MODEL, help="a model's hub id (default: %(default)s)")
    args = parser.parse_args()
    torch.set_grad_enabled(False)
    results = {f"hearsay at {each}": ask_hearsay(args.hearsay, args.model, each) for each in ["auto", "q8"]}
    results["transformers at bf16"] = ask_transformers(args.model, torch.bfloat16)
    expected = ask_transformers(args.model, torch.float32)
    errors = {name: (logprobs - expected).abs() for name, logprobs in results.items()}
    print(f"{args.model}, errors in {expected.numel()} log-probabilities")
    for name, error in errors.items():
        print(f"{name}: {error.mean():.4f} on average, and {error.max():.4f} at most")
    return 0 if errors["hearsay at auto"].mean() <= errors["transformers at bf16"].mean() else 1


if __name__ == "__main__":
    sys.exit(main())
