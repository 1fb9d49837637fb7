"""Measures llama.cpp and its fork ik_llama.cpp, with `llama-batched-bench` and with `llama-server` on loopback."""

import json
import re
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from llama_server import request_json, serve
from workloads import PREFILL_SEQUENCES, Batch, Figures, Json, Stages, run, wait_for_peak_memory

# This many requests are in flight at once, which is more than any setting has slots.
CLIENTS = 32


def context_size(sequences: int, tokens: int) -> int:
    """Returns the smallest context that holds the sequences. llama.cpp rounds each one's share up to 256 tokens."""
    return sequences * -(-tokens // 256) * 256


@dataclass(frozen=True)
class LlamaCpp:
    name: ClassVar[str] = "llama.cpp"
    # The benchmark tries these settings for each of hearsay's precisions, and keeps the fastest. Each is a type of
    # GGUF file, followed by flags.
    settings: ClassVar[dict[str, list[str]]] = {
        "bf16": ["bf16 -fa on", "f16 -fa on", "f16 -fa off"],
        "q8": ["q8_0 -fa on", "q8_0 -fa off", "q8_0 -fa on -ub 128"],
    }
    server_settings: ClassVar[list[str]] = [
        "-np 4 -fa on",
        "-np 4 -fa off -sps 0",
        "-np 12 -fa on -kvu --no-cache-idle-slots",
    ]

    programs: Path
    threads: int

    def bench(self, model: Path, batch: Batch, flags: list[str]) -> tuple[Json, float]:
        sizes = ["-npl", batch.sequences, "-npp", batch.prompt, "-ntg", batch.decoded]
        sizes += ["-c", context_size(batch.sequences, batch.prompt + batch.decoded)]
        command = [self.programs / "llama-batched-bench", "-m", model, "-t", self.threads, *sizes, *flags]
        output, usage = run([*command, "--output-format", "jsonl"])
        return json.loads(output), usage["memory"]

    def batch(self, model: Path, flags: list[str], batch: Batch) -> Figures:
        """Where prefill is not reported, `-pps` copies one prompt to every sequence, which changes no decoding step."""
        figures, memory = self.bench(model, batch, flags if batch.sequences == PREFILL_SEQUENCES else [*flags, "-pps"])
        return {"prefill": figures["speed_pp"], "decode": figures["speed_tg"], "memory": memory}

    def sweep(self, model: Path, flags: list[str], stages: Stages) -> Figures:
        """Replays the sweep's calls on llama-server, which gets their prompts already tokenised."""
        longest = max(len(call["tokens"]) + call["request"].get("max_tokens", 1) for stage in stages for call in stage)
        slots = int(flags[flags.index("-np") + 1])
        figures = Figures()
        with self.server(model, ["-c", str(context_size(slots, longest + 1)), *flags], figures) as url:
            started = time.perf_counter()
            computed = sum(replay(url, calls) for calls in stages)
            figures |= {"seconds": time.perf_counter() - started, "computed_tokens": computed}
        return figures

    @contextmanager
    def server(self, model: Path, flags: list[str], figures: Figures) -> Iterator[str]:
        threads = ["-t", self.threads, "--threads-http", CLIENTS + 4]
        with serve(model, *threads, *flags, programs=self.programs) as (url, server):
            yield url
            server.terminate()
            figures["memory"] = wait_for_peak_memory(server)


class IkLlamaCpp(LlamaCpp):
    name = "ik_llama.cpp"
    # `-rtr` interleaves the rows of each matrix as it is loaded. The last type is the fork's own, with one scale for
    # 256 weights.
    settings: ClassVar[dict[str, list[str]]] = {
        "bf16": ["bf16 -fa on -rtr", "f16 -fa on", "f16 -fa off"],
        "q8": ["q8_0 -fa on -rtr", "q8_0 -fa off -rtr", "q8_k_r8 -fa on -rtr"],
    }
    server_settings: ClassVar[list[str]] = ["-np 1 -fa on", "-np 4 -fa on", "-np 4 -fa on -cram 0"]

    def batch(self, model: Path, flags: list[str], batch: Batch) -> Figures:
        """All sequences share one KV cache here, so prompts may be faster one at a time. The faster way counts."""
        counts = f"{batch.sequences},1,1" if batch.sequences == PREFILL_SEQUENCES else batch.sequences
        sizes = ["-npl", counts, "-npp", batch.prompt, "-ntg", batch.decoded]
        sizes += ["-c", context_size(1, batch.sequences * (batch.prompt + batch.decoded))]
        command = [self.programs / "llama-batched-bench", "-m", model, "-t", self.threads, *sizes, *flags]
        output, usage = run(command, with_stderr=True)
        # The program prints only a Markdown table, whose sixth and eighth columns are the speeds.
        rows = [list(map(float, row.split("|"))) for row in re.findall(r"^\|([ \d.|]+)\|$", output, re.MULTILINE)]
        return {"prefill": max(row[5] for row in rows), "decode": rows[0][7], "memory": usage["memory"]}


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
