"""Measures hearsay for the benchmark. Every time is wall-clock time, from a request's text to its reply's text."""

import json
import os
import random
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any

from workloads import LARGE_MODEL, SWEEP_MODEL, Batch, Figures, Json, Stages, run

# Each of these words is one token in every common vocabulary.
WORDS = [" the", " of", " and", " to", " in", " is", " that", " for", " it", " as", " with", " on"]
# This counts the tokens that a model's chat template adds to two messages, and the three digits that make each
# prompt different from the others.
OTHER_TOKENS = {SWEEP_MODEL: 17, LARGE_MODEL: 16}
GREETING: Json = {"messages": [{"role": "user", "content": "Hello."}], "max_tokens": 1}


def distinct_calls(model: str, batch: Batch, **settings: object) -> list[Json]:
    def call(number: int) -> Json:
        text = "".join(random.Random(number).choices(WORDS, k=batch.prompt - OTHER_TOKENS[model]))
        messages = [{"role": "system", "content": f"{number:03}"}, {"role": "user", "content": text}]
        return {"request": {"messages": messages, "ignore_eos": True, **settings}}

    return [call(number) for number in range(batch.sequences)]


@dataclass(frozen=True)
class Hearsay:
    binary: Path
    model: str
    precision: str
    threads: int

    def flags(self) -> list[object]:
        return ["--device", "cpu", "--threads", self.threads, "--precision", self.precision]

    def command(self, *arguments: object, **variables: object) -> tuple[Any, Figures]:
        output, usage = run([self.binary, *arguments, *self.flags()], None, False, **variables)
        return json.loads(output), usage

    def replay(self, stages: Stages, *flags: object) -> tuple[list[Figures], float]:
        """Returns each stage's figures, and the peak memory. A first call, which is not timed, loads the model."""
        with tempfile.NamedTemporaryFile("w") as file:
            json.dump([[{"request": GREETING}], *stages], file)
            file.flush()
            figures, usage = self.command("bench", "replay", file.name, "--model", self.model, *flags)
        return figures[1:], usage["memory"]

    def batch(self, batch: Batch) -> Figures:
        """The second stage finds its prompts in the KV cache, so all its sequences decode from its first step."""
        stages = [distinct_calls(self.model, batch, max_tokens=count) for count in [1, batch.decoded]]
        (prefill, decode), memory = self.replay(stages)
        assert prefill["prompt_tokens"] == batch.sequences * batch.prompt
        assert decode["computed_tokens"] == batch.sequences * batch.decoded
        figures = {"memory": memory}
        for name, stage in [("prefill", prefill), ("decode", decode)]:
            # The few tokens that open every prompt are computed once, and count once.
            figures[name] = stage["computed_tokens"] / stage["seconds"]
            figures |= {f"{name}_{key}": value for key, value in stage.items()}
        return figures

    def sweep(self, stages: Stages) -> Figures:
        figures, memory = self.replay(stages)
        totals = {key: sum(stage[key] for stage in figures) for key in figures[0]}
        return totals | {"memory": memory}

    def record(self, study: Path) -> Json:
        """Runs a study with an empty call cache, and returns its calls, its profile and its main thread's time."""
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            recorded, usage = self.command("bench", "record", study, "--out", f"{folder}/run", HEARSAY_CACHE=folder)
            recorded["profile"] |= usage | {"seconds": time.perf_counter() - started}
        return dict(recorded)

    def first_token(self) -> Figures:
        """Times the process from its start to its first reply. The call cache is empty, so the weights are hashed."""
        command = [str(part) for part in [self.binary, "infer", "-", "--model", self.model, *self.flags()]]
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            environment = os.environ | {"HEARSAY_CACHE": folder}
            with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment) as process:
                assert process.stdin and process.stdout
                process.stdin.write(json.dumps(GREETING).encode())
                process.stdin.close()
                assert json.loads(process.stdout.readline())["completion_tokens"] == 1
                return {"seconds": time.perf_counter() - started}

    def peaks(self) -> Json:
        return dict(self.command("bench", "peaks")[0])
