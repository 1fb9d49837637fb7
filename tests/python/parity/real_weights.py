"""Compares `hearsay infer` with Python transformers on a real model in f32, and exits with 1 if they disagree."""

import sys
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.python.binary import argument_parser, infer

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOLERANCE = 0.002
GREEDY_TOKENS = 48
CHOICES = ["A", " B", "Yes", "No, not at all.", "The answer is 42", "naïve café"]

Chat = list[dict[str, str]]


def chat(*texts: str, system: str | None = None) -> Chat:
    """Returns messages that alternate between the user and the assistant."""
    opening = [] if system is None else [{"role": "system", "content": system}]
    return opening + [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]


DIARY = " ".join(f"On day {day}, Ben asked Maya for slide {day * 7 % 13} and said little else." for day in range(70))
CHATS = [
    chat("What is the capital of France?"),
    chat("Is the sky green? Answer yes or no.", system="You are terse."),
    chat("Hi!", "Hello. How can I help?", "Write two lines about rain."),
    chat("Why did she leave early?\nA. She was ill.\nB. She was bored.\nAnswer with a letter."),
    chat("  Spaces,\ttabs\n\n\nand 1234567 digits  "),
    chat("Translate: naïve café, 你好世界, Привет 🙂"),
    chat("def add(a, b):\n    return {{ a }} + {% b %}\nWhat is wrong here?"),
    chat(f"{DIARY}\nWhat does Ben want?"),
]


class Reference:
    """Runs the model in Python transformers, in f32."""

    def __init__(self, name: str) -> None:
        self.tokenizer: Any = AutoTokenizer.from_pretrained(name)
        self.model: Any = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)

    def prompt(self, messages: Chat) -> list[int]:
        return list(self.tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"])

    def logprob(self, prompt: list[int], choice: str) -> float:
        tokens = self.tokenizer.encode(choice, add_special_tokens=False)
        logits = self.model(torch.tensor([prompt + tokens]), logits_to_keep=len(tokens) + 1).logits[0, :-1]
        return float(logits.log_softmax(-1)[range(len(tokens)), tokens].sum())

    def greedy(self, prompt: list[int]) -> str:
        ids = torch.tensor([prompt])
        mask = torch.ones_like(ids)
        output = self.model.generate(ids, attention_mask=mask, max_new_tokens=GREEDY_TOKENS, do_sample=False)
        return str(self.tokenizer.decode(output[0, len(prompt) :], skip_special_tokens=True))


def check(hearsay: str, model: str) -> bool:
    flags = ["--precision", "f32"]
    scored = infer(hearsay, model, [{"messages": messages, "choices": CHOICES} for messages in CHATS], *flags)
    replies = [{"messages": messages, "max_tokens": GREEDY_TOKENS} for messages in CHATS]
    generated = infer(hearsay, model, replies, *flags)
    torch.set_grad_enabled(False)
    reference = Reference(model)
    prompts = [reference.prompt(messages) for messages in CHATS]

    equal_counts = 0
    equal_texts = 0
    errors: list[float] = []
    for prompt, scores, reply in zip(prompts, scored, generated, strict=True):
        equal_counts += scores["prompt_tokens"] == reply["prompt_tokens"] == len(prompt)
        pairs = zip(CHOICES, scores["logprobs"], strict=True)
        errors += [abs(logprob - reference.logprob(prompt, choice)) for choice, logprob in pairs]
        expected = reference.greedy(prompt)
        equal_texts += reply["text"] == expected
        if reply["text"] != expected:
            print(f"hearsay:      {reply['text']!r}\ntransformers: {expected!r}")

    print(f"{model}, prompts of {min(map(len, prompts))} to {max(map(len, prompts))} tokens")
    print(f"equal token counts: {equal_counts} of {len(CHATS)}")
    print(f"equal greedy texts: {equal_texts} of {len(CHATS)}")
    print(f"largest difference in {len(errors)} log-probabilities: {max(errors):.4f} (allowed: {TOLERANCE})")
    return equal_counts == equal_texts == len(CHATS) and all(error <= TOLERANCE for error in errors)


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("model", nargs="?", default=DEFAULT_MODEL, help="a model's hub id (default: %(default)s)")
    args = parser.parse_args()
    return 0 if check(args.hearsay, args.model) else 1


if __name__ == "__main__":
    sys.exit(main())
