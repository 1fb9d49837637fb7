"""Sends 24,000 answers from 50 clients at once to `hearsay annotate serve`, and kills it halfway.

It then compares the stored answers with the acknowledged ones, and the report's alpha with that of the `krippendorff`
package. The clients are scripts, and their answers are made up.
"""

import http.client
import json
import math
import random
import sqlite3
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import krippendorff

from tests.python.binary import Json, argument_parser, output
from tests.python.fixtures.synthetic_run import OPTIONS, RunSpec, write
from tests.python.web.annotation_server import Server, answers

CLIENTS = 50
ANSWERS_PER_CLIENT = 480
RATERS_PER_ITEM = 7
RUN_SPEC = RunSpec(("only",), 260, groups=("observer", "neutral", "detail"))


class Client:
    def __init__(self, link: str) -> None:
        self.address = urlsplit(link)
        self.connection = http.client.HTTPConnection(self.address.netloc, timeout=120)
        # Each entry has an answer's item, its step and the chosen options.
        self.acknowledged: list[tuple[str, int, list[str]]] = []
        self.disconnections = 0

    def call(self, name: str, body: Json) -> Json:
        """Sends a request, and retries until the server answers, as the page does."""
        headers = {"Authorization": f"Bearer {self.address.fragment}", "Content-Type": "application/json"}
        for _ in range(600):
            try:
                self.connection.request("POST", f"/api/{name}", json.dumps(body).encode(), headers)
                response = self.connection.getresponse()
                reply = dict(json.load(response))
            except (OSError, http.client.HTTPException):
                self.connection.close()
                self.disconnections += 1
                time.sleep(0.2)
                continue
            assert response.status == 200, reply
            return reply
        raise TimeoutError("the server did not come back")

    def work(self, number: int, halfway: threading.Event) -> None:
        rng = random.Random(number)
        item = self.call("next", {})["item"]
        for _ in range(ANSWERS_PER_CLIENT):
            story = " ".join(passage["text"] for passage in item["passages"])
            options = [question["options"] for question in item["questions"]]
            chosen = [choose(offered, story, rng) for offered in options]
            choices = [offered.index(text) for offered, text in zip(options, chosen, strict=True)]
            reply = self.call("answer", {"item": item["key"], "step": item["step"], "choices": choices})
            self.acknowledged.append((item["key"], item["step"], chosen))
            if len(self.acknowledged) == ANSWERS_PER_CLIENT // 2:
                halfway.set()
            item = reply["item"]


def choose(options: list[str], story: str, rng: random.Random) -> str:
    """Passes attention checks. On other questions the clients tend to agree about a story, so that alpha is not 0."""
    asked = [option for option in options if any(word in option for word in ("umbrella", "bicycle", "piano"))]
    return asked[0] if asked else (random.Random(story) if rng.random() < 0.7 else rng).choice(sorted(options))


def check_nothing_is_lost(run: Path, clients: list[Client]) -> None:
    order = {"believable": 0, "consistent": 1, "hidden": 2, "faithful": 0, "complete": 1}
    with closing(sqlite3.connect(run / "annotations.sqlite")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        stored = Counter(
            (key, int(name[-1]) - 1 if name.startswith("detail") else 0, order.get(name, 0), choice)
            for key, name, choice in database.execute("SELECT assignment, question, choice FROM answers")
        )
    index = {text: at for options in ((*OPTIONS, "I don't know."), ("Yes", "No")) for at, text in enumerate(options)}
    sent = Counter(
        (key, step, at, index.get(text, 0))
        for client in clients
        for key, step, chosen in client.acknowledged
        for at, text in enumerate(chosen)
    )
    assert stored == sent and set(sent.values()) == {1}


def check_balance(rows: list[dict[str, str]]) -> None:
    given = {(row["rater"], row["task"], row["episode"]) for row in rows if row["task"] != "attention"}
    assert max(Counter((task, episode) for _, task, episode in given).values()) <= RATERS_PER_ITEM
    seen = {(rater, episode) for rater, _, episode in given}
    assert len(seen) == len({(rater, episode.rpartition("/")[0]) for rater, episode in seen}), "someone saw two twins"


def check_alpha(rows: list[dict[str, str]], people: Json) -> None:
    assert (people["raters"], people["excluded"]) == (CLIENTS, 0)
    raters = sorted({row["rater"] for row in rows})
    codes = {"yes": 0, "no": 1, "m0": 0, "m1": 1, "m2": 2, "(don't know)": 3}
    finished = {(row["rater"], row["episode"]) for row in rows if row["question"] == "detail-3"}
    rows = [row for row in rows if row["task"] != "reveal" or (row["rater"], row["episode"]) in finished]
    ours = {row.get("question") or row["condition"]: row["alpha"] for row in people["ratings"] + people["guesses"]}
    assert len(ours) == 9, ours
    for question, alpha in ours.items():
        cells = {(row["rater"], row["episode"]): codes[row["answer"]] for row in rows if row["question"] == question}
        episodes = sorted({episode for _, episode in cells})
        matrix = [[cells.get((rater, episode), math.nan) for episode in episodes] for rater in raters]
        theirs = krippendorff.alpha(reliability_data=matrix, level_of_measurement="nominal")
        assert len(cells) < len(raters) * len(episodes) and abs(alpha - theirs) < 1e-9, (question, alpha, theirs)
    print(f"alpha matches `krippendorff` on {len(ours)} questions, each with missing data")


def main() -> None:
    hearsay = argument_parser(__doc__).parse_args().hearsay
    with tempfile.TemporaryDirectory() as work:
        run = Path(work, "run")
        halfway = threading.Event()
        write(RUN_SPEC, run)
        flags = [flag for number in range(CLIENTS) for flag in ("--rater", f"client-{number}")]
        with Server(hearsay, run, "-k", str(RATERS_PER_ITEM), *flags) as server, ThreadPoolExecutor(CLIENTS) as pool:
            clients = [Client(link) for link in server.links]
            jobs = [pool.submit(client.work, number, halfway) for number, client in enumerate(clients)]
            assert halfway.wait(1200), [job.exception() for job in jobs if job.done()]
            server.kill()
            before = sum(len(client.acknowledged) for client in clients)
            server.start()
            for job in jobs:
                job.result()
        total = sum(len(client.acknowledged) for client in clients)
        assert total == CLIENTS * ANSWERS_PER_CLIENT and all(client.disconnections for client in clients)
        check_nothing_is_lost(run, clients)
        print(f"{total} answers from {CLIENTS} clients are stored once each; the server was killed after {before}")
        rows = answers(hearsay, run)
        check_balance(rows)
        check_alpha(rows, json.loads(output(hearsay, "report", run, "--json"))["people"])


if __name__ == "__main__":
    main()
