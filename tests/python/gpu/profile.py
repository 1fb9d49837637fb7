"""Reports each kernel's time in a timed stage, from the trace that profiler.cpp writes."""

import contextlib
import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from tests.python.binary import Json
from tests.python.gpu.context import Context, rounded

# Each timed step ends with this kernel.
LAST_KERNEL = "read_logits"


@contextlib.contextmanager
def recording(context: Context) -> Iterator[Path]:
    """Yields a folder, into which every CUDA process that starts inside the `with` block writes its trace."""
    folder = Path(tempfile.mkdtemp(dir=context.work))
    variables = {"CUDA_INJECTION64_PATH": str(context.files / "profiler.so"), "HEARSAY_TRACE": str(folder)}
    os.environ.update(variables)
    try:
        yield folder
    finally:
        for name in variables:
            os.environ.pop(name, None)


def report(context: Context, label: str, folder: Path, stages: list[tuple[str, Json]]) -> None:
    """Records the milliseconds of a mean step, by kernel, for the last stage of each name."""
    # The folder has two traces, and the shorter one comes from the self-check.
    lines = max((path.read_text().splitlines() for path in folder.iterdir()), key=len, default=[])
    launches = sorted((int(start), int(end), name) for start, end, name in (line.split(" ", 2) for line in lines))
    ends = [index + 1 for index, (_, _, name) in enumerate(launches) if name == LAST_KERNEL]
    if len(ends) < sum(figures["steps"] for _, figures in stages):
        context.require(False, f"the trace of {label} lacks some steps")
        return
    reported = {"warm-up"}
    for name, figures in reversed(stages):
        steps = figures["steps"]
        if name not in reported:
            reported.add(name)
            spent: dict[str, float] = defaultdict(float)
            for start, end, kernel in launches[ends[-steps - 1] : ends[-1]]:
                spent[re.sub(r"^_Z\d*", "", kernel)[:40]] += (end - start) / 1e6 / steps
            step = 1000 * figures["seconds"] / steps
            ranked = {kernel: rounded(ms) for kernel, ms in sorted(spent.items(), key=lambda pair: -pair[1])[:12]}
            summary = {"steps": steps, "step": rounded(step), "idle": rounded(step - sum(spent.values()))}
            context.record(f"profile of {name}, {label}", summary | ranked)
        del ends[-steps:]
