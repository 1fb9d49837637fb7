"""Measures Python transformers for the benchmark, with padded batches.

peers.py runs this file as a separate process, so that its memory is measured alone. It reads one job as JSON from
standard input, and prints the result.
"""

import json
import sys
import time
from itertools import count
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from workloads import Batch, Figures, Json, Stages

MAX_BATCH = 16


def tokenised(folder: str, stages: Stages) -> Stages:
    """Adds each call's prompt tokens, which the peers are given. Their number must equal hearsay's count."""
    tokenizer: Any = AutoTokenizer.from_pretrained(folder)
    for call in (call for stage in stages for call in stage):
        request = call["request"]
        text = tokenizer.apply_chat_template(request["messages"], add_generation_prompt=True, tokenize=False)
        call["tokens"] = tokenizer.encode(text + request["reply_start"], add_special_tokens=False)
        assert len(call["tokens"]) == call["reply"]["prompt_tokens"]
        assert all(len(tokenizer.encode(choice)) == 1 for choice in request.get("choices", []))
    return stages


class Model:
    def __init__(self, folder: str, dtype: str) -> None:
        self.model: Any = AutoModelForCausalLM.from_pretrained(folder, dtype=getattr(torch, dtype))
        self.model(torch.ones(1, 8, dtype=torch.long))

    def batch(self, batch: Batch) -> Figures:
        prompts = torch.randint(self.model.config.vocab_size, (batch.sequences, batch.prompt))
        started = time.perf_counter()
        output = self.model(prompts, logits_to_keep=1)
        prefilled = time.perf_counter()
        for _ in range(batch.decoded):
            output = self.model(output.logits.argmax(-1), past_key_values=output.past_key_values)
        return batch.speeds(prefilled - started, time.perf_counter() - prefilled)

    def serve(self, calls: list[Json]) -> None:
        """Runs one padded batch, whose calls either all score choices or all generate text."""
        longest = max(len(call["tokens"]) for call in calls)
        request = calls[0]["request"]
        ids = torch.tensor([[-1] * (longest - len(call["tokens"])) + call["tokens"] for call in calls])
        inputs = {"input_ids": ids.clamp(min=0), "attention_mask": (ids >= 0).long()}
        if "choices" in request:
            self.model(**inputs, logits_to_keep=1, use_cache=False).logits.log_softmax(-1)
        else:
            steps = max(call["request"]["max_tokens"] for call in calls)
            self.model.generate(**inputs, min_new_tokens=steps, max_new_tokens=steps, do_sample=False)

    def sweep(self, stages: Stages) -> Figures:
        """Runs the calls in waves of those that are ready. Each wave is sorted by length, to minimise padding."""
        started = time.perf_counter()
        for calls in stages:
            depths: list[int] = []
            for call in calls:
                depths.append(0 if call["after"] is None else depths[call["after"]] + 1)
            for depth in range(max(depths) + 1):
                for is_scored in [True, False]:
                    wave = [call for call, call_depth in zip(calls, depths, strict=True) if call_depth == depth]
                    wave = [call for call in wave if ("choices" in call["request"]) == is_scored]
                    wave.sort(key=lambda call: len(call["tokens"]))
                    while wave:
                        self.serve([wave.pop(0) for _ in range(next_batch_size(wave))])
        return {"seconds": time.perf_counter() - started}


def next_batch_size(wave: list[Json]) -> int:
    """Returns how many of the shortest calls make a batch in which none is padded by more than a fifth."""
    max_length = 1.2 * len(wave[0]["tokens"])
    return next(rows for rows in count(1) if rows in (MAX_BATCH, len(wave)) or len(wave[rows]["tokens"]) > max_length)


def main(job: Json) -> object:
    if "dtype" not in job:
        return tokenised(job["folder"], job["stages"])
    torch.set_num_threads(job["threads"])
    with torch.inference_mode():
        model = Model(job["folder"], job["dtype"])
        return model.sweep(job["stages"]) if "stages" in job else model.batch(Batch(**job["batch"]))


if __name__ == "__main__":
    print(json.dumps(main(json.load(sys.stdin))))
