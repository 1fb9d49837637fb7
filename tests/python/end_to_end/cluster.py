"""Runs a study unsharded, in three shards by hand, and in three shards on Slurm, and compares the results.

The check needs root, and Debian's slurm-wlm and munge. It starts a private Slurm of one node, and touches no existing
cluster. One shard is requeued while it runs, and another gets the signal that warns of its time limit.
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

from tests.python.binary import argument_parser, output, results

STUDY = """version = 1
scenarios = ["the-pitch", "the-blue-estate", "chalk-marks"]
simulator = "smollm2-135m"
judge = "smollm2-135m"
assistants = ["smollm2-135m"]
answer_tokens = 16
judge_test_items = 2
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


def wait_for(what: str, condition: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"failed: timed out while waiting for {what}")
        time.sleep(0.5)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


@contextlib.contextmanager
def slurm(work: Path) -> Iterator[None]:
    work.mkdir()
    host = socket.gethostname().split(".")[0]
    ports = [free_port(), free_port()]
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
    stdout = output(hearsay, "slurm", study, "--shards", 3, "--threads", 1, "--out", out, "--submit")
    array = stdout.splitlines()[0].split()[-1]
    logs = [out / f"slurm/shard-{index}.log" for index in (1, 2)]
    interruptions = [("scontrol", "requeue", f"{array}_1"), ("scancel", "--batch", "--signal=USR1", f"{array}_2")]
    while interruptions:
        for log, interruption in zip(logs[:], interruptions[:], strict=True):
            if log.exists() and "simulate (" in log.read_text():
                call(*interruption)
                logs.remove(log)
                interruptions.remove(interruption)
        if not call("squeue", "--noheader"):
            sys.exit("failed: the jobs ended before they could be requeued")
        time.sleep(0.5)
    wait_for("the jobs", lambda: not call("squeue", "--noheader"), 1800)
    for log in (out / f"slurm/shard-{index}.log" for index in (1, 2)):
        if not all(part in log.read_text() for part in ("error: interrupted", "going on from")):
            sys.exit(f"failed: a shard did not stop and resume:\n{log.read_text()}")


def main() -> int:
    hearsay = argument_parser(__doc__).parse_args().hearsay
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        study = Path(folder, "study.toml")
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
    sys.exit(main())
