"""Measures llama.cpp for the benchmark, with `llama-batched-bench` and with `llama-server` on loopback."""

import json
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from llama_server import request_json, serve
from workloads import PREFILL_SEQUENCES, Batch, Figures, Json, Stages, run, wait_for_peak_memory

# The benchmark tries these settings for each kind of work, and keeps the fastest.
PREFILL_SETTINGS = ["-fa on -ub 512", "-fa off -ub 512", "-fa on -ub 128"]
DECODE_SETTINGS = ["-fa on", "-fa off"]
SERVER_SETTINGS = [
    "-np 1 -fa off",
    "-np 4 -fa off -sps 0",
    "-np 4 -fa on",
    "-np 4 -fa off -kvu --no-cache-idle-slots",
    "-np 12 -fa on -kvu --no-cache-idle-slots",
]

# This many requests are in flight at once, which is more than any setting has slots.
CLIENTS = 32


def context_size(sequences: int, tokens: int) -> int:
    """Returns the smallest context that holds the sequences. llama.cpp rounds each one's share up to 256 tokens."""
    return sequences * -(-tokens // 256) * 256


@dataclass(frozen=True)
class LlamaCpp:
    programs: Path
    model: Path
    threads: int

    def bench(self, batch: Batch, flags: str) -> tuple[Json, float]:
        sizes = ["-npl", batch.sequences, "-npp", batch.prompt, "-ntg", batch.decoded]
        sizes += ["-c", context_size(batch.sequences, batch.prompt + batch.decoded)]
        command = [self.programs / "llama-batched-bench", "-m", self.model, "-t", self.threads, *sizes, *flags.split()]
        output, usage = run([*command, "--output-format", "jsonl"])
        return json.loads(output), usage["memory"]

    def prefill(self, batch: Batch, flags: str) -> Figures:
        return {"prefill": self.bench(Batch(batch.sequences, batch.prompt, 1), flags)[0]["speed_pp"]}

    def decode(self, batch: Batch, flags: str) -> Figures:
        """Copies one prompt into every sequence's KV cache, which saves prefill time and changes no decoding step."""
        figures, memory = self.bench(batch, f"{flags} -pps")
        return {"decode": figures["speed_tg"], "memory": memory}

    def batch(self, batch: Batch, prefill_flags: str) -> Figures:
        """Decoding is short, so each round takes the best of all its settings."""
        prefill = self.prefill(batch, prefill_flags) if batch.sequences == PREFILL_SEQUENCES else {}
        return prefill | max((self.decode(batch, flags) for flags in DECODE_SETTINGS), key=lambda run: run["decode"])

    def sweep(self, stages: Stages, flags: str) -> Figures:
        """Replays the sweep's calls on llama-server, which gets their prompts already tokenised."""
        longest = max(len(call["tokens"]) + call["request"].get("max_tokens", 1) for stage in stages for call in stage)
        slots = int(flags.split()[1])
        figures = Figures()
        with self.server(["-c", str(context_size(slots, longest + 1)), *flags.split()], figures) as url:
            started = time.perf_counter()
            computed = sum(replay(url, calls) for calls in stages)
            figures |= {"seconds": time.perf_counter() - started, "computed_tokens": computed}
        return figures

    @contextmanager
    def server(self, flags: list[str], figures: Figures) -> Iterator[str]:
        threads = ["-t", self.threads, "--threads-http", CLIENTS + 4]
        with serve(self.model, *threads, *flags, programs=self.programs) as (url, server):
            yield url
            server.terminate()
            figures["memory"] = wait_for_peak_memory(server)


def complete(url: str, call: Json) -> int:
    """Returns how many tokens the server computed. A choice is one token, so the top first tokens score it."""
    request = call["request"]
    body = {"prompt": call["tokens"], "cache_prompt": True}
    if "choices" in request:
        body |= {"n_predict": 1, "n_probs": 20, "temperature": 0}
    else:
        body |= {key: request[key] for key in ["temperature", "top_p", "seed", "ignore_eos"]}
        body |= {"n_predict": request["max_tokens"], "repeat_penalty": request["repetition_penalty"]}
    timings = request_json(f"{url}/completion", body)["timings"]
    assert timings["predicted_n"] == body["n_predict"], timings
    return int(timings["prompt_n"] + timings["predicted_n"] - 1)


def replay(url: str, calls: list[Json]) -> int:
    """Sends each call as soon as the one that it waits for has ended."""
    with ThreadPoolExecutor(CLIENTS) as clients:

        def following(earlier: int | None) -> dict[Future[int], int]:
            ready = (number for number, call in enumerate(calls) if call["after"] == earlier)
            return {clients.submit(complete, url, calls[number]): number for number in ready}

        in_flight = following(None)
        computed = 0
        while in_flight:
            for ended in wait(in_flight, return_when=FIRST_COMPLETED).done:
                computed += ended.result()
                in_flight |= following(in_flight.pop(ended))
    return computed
