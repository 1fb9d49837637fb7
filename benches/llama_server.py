"""Runs llama.cpp's server on loopback, and its GGUF converter. The benchmark and tests/python/parity both use it."""

import json
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

Json = dict[str, Any]

# Every checkpoint that we convert has SmolLM2's tokenizer, which the converter does not expect in other model families.
CONVERTER = """
import convert_hf_to_gguf, conversion.base
conversion.base.TextModel.get_vocab_base_pre = lambda *_: "smollm"
convert_hf_to_gguf.main()
"""


def convert(source: Path, folder: Path, out: Path, kind: str) -> Path:
    """Converts the checkpoint in `folder` to the GGUF file `out`. `source` is the folder of llama.cpp's source."""
    command = [sys.executable, "-c", CONVERTER, str(folder), "--outfile", str(out), "--outtype", kind]
    done = subprocess.run(command, cwd=source, capture_output=True, encoding="utf-8", errors="replace", check=False)
    if done.returncode != 0:
        raise RuntimeError(f"llama.cpp's converter failed:\n{done.stderr[-2000:]}")
    return out


@contextmanager
def serve(model: Path, *flags: object, programs: Path | None = None) -> Iterator[tuple[str, "subprocess.Popen[bytes]"]]:
    """Yields the server's URL and its process. The program is in the folder `programs`, or else on the path."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    program = programs / "llama-server" if programs else "llama-server"
    command = [str(part) for part in (program, "-m", model, "--host", "127.0.0.1", "--port", port, *flags)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not is_ready(f"http://127.0.0.1:{port}"):
                if server.poll() is not None:
                    raise RuntimeError(f"llama-server stopped with {flags}")
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}", server
        finally:
            server.terminate()


def request_json(url: str, body: Json | None = None) -> Json:
    data = None if body is None else json.dumps(body).encode()
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, data) as response:
        return dict(json.load(response))


def is_ready(url: str) -> bool:
    try:
        return bool(request_json(f"{url}/health"))
    except OSError:
        return False
