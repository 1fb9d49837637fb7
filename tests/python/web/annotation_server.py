"""Runs `hearsay annotate serve` on loopback, and reads back what it stored."""

import csv
import io
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from tests.python.binary import output


class Server:
    def __init__(self, hearsay: str, run: Path, *flags: str) -> None:
        self.command = [hearsay, "annotate", "serve", str(run), *flags]
        self.port = 0
        self.log = tempfile.TemporaryFile("a+")  # noqa: SIM115 (it lives as long as the server)
        self.start()

    def start(self) -> None:
        """Starts the server. A restart uses the same port as before."""
        command = [*self.command, "--port", str(self.port)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=self.log, text=True)
        assert self.process.stdout
        self.links = [self.process.stdout.readline().split()[0] for _ in range(self.command.count("--rater") or 1)]
        self.port = urlsplit(self.links[0]).port or 0

    def notes(self) -> str:
        """Returns all that the server has told its organiser."""
        self.log.seek(0)
        return self.log.read()

    def kill(self) -> None:
        self.process.kill()
        self.process.communicate()

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self.log.close()


def answers(hearsay: str, run: Path) -> list[dict[str, str]]:
    """Returns the stored answers, as the rows that `hearsay annotate export` writes."""
    text = output(hearsay, "annotate", "export", run, "--format", "answers", "--out", "-")
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))
