"""Runs a study whole, in three shards by hand, and through a Slurm of one node, and compares the results.

Usage: cluster_check.py HEARSAY

It needs root, and Debian's slurm-wlm and munge. It starts daemons of its own, and uses no cluster of yours. One
shard is requeued while it runs, and another is warned of its time limit.
"""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from tests.python.binary import output, results

STUDY = """version = 1
scenarios = ["the-pitch", "the-blue-estate", "chalk-marks"]
simulator = "smollm2-135m"
judge = "smollm2-135m"
assistants = ["smollm2-135m"]
answer_tokens = 16
advice_tokens = 0
"""

CONFIGURATION = """ClusterName=check
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={work}/munge.socket,cred_expire=5
StateSaveLocation={work}/state
SlurmdSpoolDir={work}/spool
SlurmctldPidFile={work}/slurmctld.pid
SlurmdPidFile={work}/slurmd.pid
SlurmctldLogFile={work}/slurmctld.log
SlurmdLogFile={work}/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1
NodeName={host} NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=ALL Default=YES State=UP
"""


def call(*command: object) -> str:
    return subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True).stdout


def wait_for(what: str, has_come: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not has_come():
        if time.monotonic() > deadline:
            sys.exit(f"failed: waited in vain for {what}")
        time.sleep(0.5)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


@contextlib.contextmanager
def slurm(work: Path) -> Iterator[None]:
    work.mkdir()
    host, ports = socket.gethostname().split(".")[0], [free_port(), free_port()]
    (work / "slurm.conf").write_text(CONFIGURATION.format(host=host, ports=ports, work=work))
    os.environ["SLURM_CONF"] = str(work / "slurm.conf")
    (work / "munge.key-file").write_bytes(os.urandom(128))
    files = [f"--{name}={work}/munge.{name}" for name in ("socket", "key-file", "pid-file", "seed-file")]
    daemons = [subprocess.Popen(["munged", "--foreground", "--force", *files], stderr=subprocess.DEVNULL)]
    try:
        wait_for("munged", (work / "munge.socket").exists)
        daemons += [subprocess.Popen([name, "-D"], stderr=subprocess.DEVNULL) for name in ("slurmctld", "slurmd")]
        wait_for("the node", lambda: call("sinfo", "--noheader", "--format=%t").strip() == "idle")
        yield
    finally:
        for daemon in reversed(daemons):
            daemon.terminate()
            daemon.wait()


def through_slurm(hearsay: str, study: Path, out: Path) -> None:
    said = output(hearsay, "slurm", study, "--shards", 3, "--threads", 1, "--out", out, "--submit")
    array, logs = said.splitlines()[0].split()[-1], [out / f"slurm/shard-{index}.log" for index in (1, 2)]
    orders = [("scontrol", "requeue", f"{array}_1"), ("scancel", "--batch", "--signal=USR1", f"{array}_2")]
    while orders:
        for log, order in zip(logs[:], orders[:], strict=True):
            if log.exists() and "simulate (" in log.read_text():
                call(*order)
                logs.remove(log)
                orders.remove(order)
        if not call("squeue", "--noheader"):
            sys.exit("failed: the jobs ended before they could be requeued")
        time.sleep(0.5)
    wait_for("the jobs", lambda: not call("squeue", "--noheader"), 1800)
    for log in (out / f"slurm/shard-{index}.log" for index in (1, 2)):
        if not all(part in log.read_text() for part in ("error: interrupted", "going on from")):
            sys.exit(f"failed: a shard did not stop and resume:\n{log.read_text()}")


def main(hearsay: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        work, study = Path(folder), Path(folder, "study.toml")
        study.write_text(STUDY)
        os.environ["HEARSAY_DEVICE"] = "cpu"
        os.environ["HEARSAY_CACHE"] = str(work / "cache of the whole")
        output(hearsay, "run", study, "--out", work / "whole")
        os.environ["HEARSAY_CACHE"] = str(work / "cache of the shards")
        for index in (1, 2, 3):
            output(hearsay, "run", study, "--shard", f"{index}/3", "--out", work / str(index))
        output(hearsay, "merge", work / "3", work / "1", work / "2", "--out", work / "by hand")
        with slurm(work / "slurm"):
            through_slurm(hearsay, study, work / "through Slurm")
        expected = results(hearsay, work / "whole")
        are_equal = {way: results(hearsay, work / way) == expected for way in ("by hand", "through Slurm")}
    for way, is_equal in are_equal.items():
        print(f"three shards, merged {way}, {'equal' if is_equal else 'DIFFER FROM'} the unsharded run")
    return 0 if all(are_equal.values()) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
