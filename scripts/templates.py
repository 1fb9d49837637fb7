"""Checks that real chat templates give hearsay the same tokens as they give Python transformers.

Usage: templates.py HEARSAY TEMPLATE.jinja...

A random model reads each conversation in both, so a single different token changes its likelihoods.
"""

import sys
import tempfile
from datetime import datetime
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from checkpoints import ROSTER, build, byte_tokenizer
from product import infer, user
from transformers.utils import chat_template_utils, logging

PINNED_DATE = datetime(2025, 1, 1)
TURNS = [*user(" Two\nlines é "), {"role": "assistant", "content": "Yes. {{ 1 }}"}, *user("Why?")]
CHATS = [user("Hi"), TURNS, [{"role": "system", "content": "Be brief."}, *TURNS]]


def agrees(hearsay: str, folder: Path, model: torch.nn.Module, template: str) -> bool:
    tokenizer = byte_tokenizer()
    tokenizer.bos_token, tokenizer.chat_template = "<|start|>", template
    tokenizer.save_pretrained(folder)
    replies = infer(hearsay, folder, [{"messages": chat, "choices": ["A"]} for chat in CHATS], "--precision", "f32")
    for chat, reply in zip(CHATS, replies, strict=True):
        tokens = tokenizer.apply_chat_template(chat, add_generation_prompt=True, enable_thinking=False)["input_ids"]
        expected = model(torch.tensor([tokens])).logits[0, -1].log_softmax(-1)[tokenizer.encode("A")[0]]
        if reply["prompt_tokens"] != len(tokens) or abs(reply["logprobs"][0] - expected) > 1e-5:
            return False
    return True


def main(hearsay: str, *paths: str) -> int:
    torch.set_grad_enabled(False)
    logging.disable_progress_bar()
    passed = []
    with tempfile.TemporaryDirectory() as root, mock.patch.object(chat_template_utils, "datetime") as clock:
        clock.now.return_value = PINNED_DATE
        model: Any = build(Path(root), ROSTER["qwen3-1.7b"], byte_tokenizer())
        model.save_pretrained(root)
        for path in map(Path, paths):
            passed.append(agrees(hearsay, Path(root), model, path.read_text()))
            print(f"{path.name}: {'same tokens' if passed[-1] else 'DIFFERENT'}")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 2 else __doc__)
