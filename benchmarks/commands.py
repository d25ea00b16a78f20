"""Every command and route as a user runs it, on a small index and on one ten times larger.

    python -m benchmarks.commands [--documents 300]

The documents are synthetic and short, and the embedding model is the real one. A command's time
includes starting Python. Routes are timed over HTTP, on a running `twinrank serve`.
"""

import argparse
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import urllib3

from benchmarks.synthetic import Corpus, percentiles

TWINRANK = Path(sys.executable).with_name("twinrank")
WORDS = 30  # in a document


def commands(folder: Path, corpus: Corpus) -> dict[str, float]:
    texts = {each.id: " ".join(each.text.split()[:WORDS]) for each in corpus.documents}
    (folder / "docs").mkdir()
    for name, text in texts.items():
        (folder / "docs" / f"{name}.txt").write_text(text)
    judged = [f"{' '.join(texts[name].split()[:3])},{name}.txt\n" for name in list(texts)[::10]]
    (folder / "judged.csv").write_text("query,document_id\n" + "".join(judged))

    def seconds(*argv: str, runs: int = 1) -> float:
        times = []
        for _ in range(runs):
            start = time.perf_counter()
            subprocess.run([TWINRANK, *argv], cwd=folder, check=True, capture_output=True)
            times.append(time.perf_counter() - start)
        return statistics.median(times)

    query = corpus.queries(1, 4)[0]
    return {
        "`--help`": seconds("--help", runs=9),
        "`index`": seconds("index", "docs"),
        "`index`, unchanged": seconds("index", "docs", runs=3),
        "`search`": seconds("search", query, runs=9),
        "`why`": seconds("why", query, "doc1.txt", runs=3),
        "`eval`, a query for every ten documents": seconds("eval", "judged.csv"),
        "`tune`, on those": seconds("tune", "judged.csv"),
        "`doctor`": seconds("doctor", runs=3),
        "`reindex`": seconds("reindex"),
        "`delete`": seconds("delete", f"{corpus.documents[-1].id}.txt"),
        **routes(folder, corpus),
        "`review`, of those searches": seconds("review", runs=3),
    }


def routes(folder: Path, corpus: Corpus) -> dict[str, float]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    patient = urllib3.Retry(connect=20, backoff_factor=0.1, backoff_max=1)

    def post(route: str, body: dict) -> dict:
        reply = urllib3.request("POST", f"http://127.0.0.1:{port}/{route}", json=body, retries=patient)
        assert reply.status == 200, reply.data
        return reply.json()

    command = [TWINRANK, "serve", "--port", str(port)]
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            first = post("search", {"query": "first"})
            assert post("documents", {"ids": ["doc1.txt"]})["documents"], "the ids that it times are wrong"
            bodies = {
                "search": [{"query": text} for text in corpus.queries(len(corpus.documents) // 3, 4)],
                "feedback": [{"query_id": first["query_id"], "id": first["hits"][0]["id"]}] * 50,
                "documents": [{"ids": [f"doc{n}.txt"], "chunks": True} for n in range(50)],
            }
            return {
                f"`POST /{route}`": percentiles(post, [(route, body) for body in each])[0] / 1000
                for route, each in bodies.items()
            }
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--documents", type=int, default=300, help="in the small index")
    sizes = [parser.parse_args().documents * factor for factor in (1, 10)]
    columns = []
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            columns.append(commands(Path(folder), Corpus(size)))
    print("| Seconds |", " | ".join(f"{size:,} documents" for size in sizes), "|\n|---|---:|---:|")
    for name in columns[0]:
        print(f"| {name} |", " | ".join(f"{column[name]:.2g}" for column in columns), "|")


if __name__ == "__main__":
    main()
