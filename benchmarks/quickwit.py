"""A real Quickwit server: how merge settings change the ranking, and how long queries take.

    python -m benchmarks.quickwit http://127.0.0.1:7280 merging BEIR_FOLDER
    python -m benchmarks.quickwit http://127.0.0.1:7280 speed --size 100000

It makes indexes of its own, and drops them. Only BM25 runs, so nothing is embedded.
"""

import argparse
import gzip
import json
import secrets
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from benchmarks.synthetic import Corpus, percentiles
from twinrank import analysis, calls, filters
from twinrank.aws.quickwit import MERGE_POLICY, Quickwit, index_config
from twinrank.aws.quickwit_http import Connection
from twinrank.models import Chunk, Document, Json, LexicalQuery, Scope
from twinrank.readers.rows import document
from twinrank.settings import Settings
from twinrank_workbench import datasets, runs
from twinrank_workbench.judgments import JudgedQuery

POLICIES = {
    "no merging": {"type": "no_merge"},
    "Quickwit's default": {"type": "stable_log"},
    "factor 2, levels from 1,000": MERGE_POLICY | {"min_level_num_docs": 1000},
    "twinrank": MERGE_POLICY,
}
PATIENCE = 60  # seconds for a new document to come first
QUIET = 5  # seconds without a change in the splits, after which merging has ended
ANALYSER = analysis.analyser("en", analysis.VERSION)


class Index:
    def __init__(self, url: str) -> None:
        self.name = f"benchmark-{secrets.token_hex(4)}"
        self.server = Connection(Settings(quickwit_url=url))
        self.store = Quickwit(Settings(quickwit_url=url))

    def add(self, documents: Sequence[Document]) -> None:
        chunks = [Chunk(d.id, d.id, d.id, "r", d.title, d.source, d.text, d.metadata) for d in documents]
        analysed = [ANALYSER.analyse(d.title, d.text) for d in documents]
        calls.retry(lambda: self.store.add(self.name, chunks, analysed))

    def search(self, text: str, limit: int = 10, filter: Json | None = None) -> list[str]:
        query = LexicalQuery(text, ANALYSER.query(text))
        return [
            hit.chunk.id for hit in self.store.search(self.name, query, Scope(filters.parse(filter)), limit)
        ]

    def settle(self, at_most: int = 1_000_000) -> int:
        """Wait for merging to end, and give the number of splits."""
        before, splits = 0, self.server.describe(self.name)[1]
        while splits > 1 and (splits != before or splits > at_most):
            time.sleep(QUIET)
            before, splits = splits, self.server.describe(self.name)[1]
        return splits

    def ndcg(self, queries: Sequence[JudgedQuery]) -> float:
        run = {query.id: self.search(query.text) for query in queries}
        return runs.means(runs.score(queries, run, [runs.MAIN]))[runs.MAIN]


@contextmanager
def fresh(url: str, policy: Json) -> Iterator[Index]:
    index = Index(url)
    config = index_config(index.name)
    config["indexing_settings"]["merge_policy"] = policy
    index.server.call("POST", "indexes", json.dumps(config).encode())
    try:
        yield index
    finally:
        index.store.drop(index.name)


def time_to_first(index: Index, like: Document) -> str:
    """Add a document alone, and ask for a word that only it has beside two that others have too."""
    start = time.monotonic()
    index.add([Document("new", f"zyxomatosis {like.text}", like.title)])
    common = [word for word in like.title.split() if word.isalpha() and ANALYSER.query(word)][:2]
    while time.monotonic() - start < PATIENCE:
        if index.search(" ".join(["zyxomatosis", *common]), 1) == ["new"]:
            return f"{time.monotonic() - start:.0f} s"
        time.sleep(0.25)
    return f"not in {PATIENCE} s"


def merging(args: argparse.Namespace) -> None:
    [path] = args.dataset.glob("corpus.jsonl*")
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        documents = [document(json.loads(line)) for line in file]
    queries = [query for query in datasets.read(args.dataset) if query.relevant]

    def row(name: str, batches: int) -> str:
        with fresh(args.url, POLICIES[name]) as index:
            for batch in range(batches):
                index.add(
                    documents[batch * len(documents) // batches : (batch + 1) * len(documents) // batches]
                )
            splits = index.settle(1 if name == "twinrank" else 1_000_000)
            ndcg, wait = index.ndcg(queries), time_to_first(index, documents[0])
            return f"| {name} | {batches} | {splits} | {ndcg:.4f} | {wait} |"

    print(f"{len(documents):,} documents, {len(queries)} queries\n")
    print("| Merge policy | Batches | Splits | nDCG@10 | A lone document is first after |")
    print("|---|---:|---:|---:|---|")
    with ThreadPoolExecutor() as pool:  # each spends most of its time waiting for commits
        print(*pool.map(row, ["twinrank", *POLICIES], [1, *[args.batches] * len(POLICIES)]), sep="\n")


def speed(args: argparse.Namespace) -> None:
    corpus = Corpus(args.size)
    with fresh(args.url, MERGE_POLICY) as index:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(index.add, (corpus.documents[n : n + 2000] for n in range(0, args.size, 2000))))
        index.settle(1)
        print(f"{args.size:,} synthetic chunks in one split; the best 50, with their text\n")
        print("| Query | p50 ms | p95 ms |\n|---|---:|---:|")
        cases = [
            ("4 words", 4, None),
            ("4 words, a filter passing 10%", 4, {"tenant": "t1"}),
            ("100 words", 100, None),
        ]
        for name, words, filter in cases:
            # Quickwit caches results, so no query is sent twice.
            texts = dict.fromkeys(corpus.queries(args.queries, words))
            p50, p95 = percentiles(index.search, [(text, 50, filter) for text in texts])
            print(f"| {name} | {p50:.1f} | {p95:.1f} |", flush=True)
        corpus_time = time_to_first(index, corpus.documents[0])
        print(f"\nA lone document is first after: {corpus_time}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("url")
    parts = parser.add_subparsers(required=True)
    first, second = parts.add_parser("merging"), parts.add_parser("speed")
    first.add_argument("dataset", type=Path, help="a BEIR folder")
    first.add_argument("--batches", type=int, default=50)
    first.set_defaults(run=merging)
    second.add_argument("--size", type=int, default=100_000, help="chunks")
    second.add_argument("--queries", type=int, default=100)
    second.set_defaults(run=speed)
    args = parser.parse_args()
    args.run(args)


if __name__ == "__main__":
    main()
