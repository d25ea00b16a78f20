"""The whole embedded hybrid search beside LanceDB's, on the same synthetic chunks and ready vectors.

    python -m benchmarks.embedded --sizes 5000 100000

Each system takes 50 candidates from each leg, fuses them by reciprocal rank, and returns the best 10
with their text. twinrank also checks the request, reads its catalog and writes the rank log.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import lancedb
import numpy as np
import pyarrow as pa
from lancedb.index import FTS, IvfPq

from benchmarks.synthetic import DIMENSION, Corpus, percentiles
from twinrank.ingest import Ingest
from twinrank.models import Vector
from twinrank.ranklog import RankLog
from twinrank.settings import Settings
from twinrank_workbench.embedded.engine import open_stores
from twinrank_workbench.targets import LocalTarget

DEPTH, LIMIT = 50, 10
ROUNDS = 5
Search = Callable[[str, list[float]], None]


class ReadyVectors:
    """An embedder that looks up the vector made for a chunk, by the chunk's last words."""

    model, dimension, window, batch_size, concurrency = "ready", DIMENSION, 10_000, 256, 1
    measure = staticmethod(len)

    def __init__(self, corpus: Corpus, vectors: np.ndarray) -> None:
        self._vectors = {d.text[-200:]: vector for d, vector in zip(corpus.documents, vectors, strict=True)}

    def embed_documents(self, texts: Sequence[str]) -> list[Vector]:
        return [self._vectors[text[-200:]].tolist() for text in texts]


def systems(folder: Path, corpus: Corpus) -> Iterator[tuple[str, Search]]:
    vectors = corpus.vectors(len(corpus.documents))
    stores = open_stores(folder, ReadyVectors(corpus, vectors))
    assert Ingest(stores, split=False).put(corpus.documents).chunks == len(vectors)
    target = LocalTarget(
        stores, Settings(), RankLog.to_file(folder / "ranks.jsonl", query_text=False), folder
    )

    def ours(query: str, vector: list[float]) -> None:
        reply = target.call({"query": query, "vector": vector, "depth": DEPTH, "limit": LIMIT})
        assert len(reply["hits"]) == LIMIT and not reply["degraded"]

    yield "twinrank", ours

    columns = {
        name: [getattr(d, name) for d in corpus.documents] for name in ("id", "title", "text", "metadata")
    }
    data = pa.table({**columns, "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), DIMENSION)})

    def theirs(table: lancedb.table.Table, query: str, vector: list[float]) -> None:
        found = table.search(query_type="hybrid").vector(vector).text(query).limit(DEPTH).to_arrow()
        assert len(found.slice(0, LIMIT).select(list(columns)).to_pylist()) == LIMIT

    for name, indexed in ("LanceDB, default", False), ("LanceDB, IVF-PQ index", True):
        table = lancedb.connect(folder / "lancedb").create_table(f"chunks-{indexed}", data)
        table.create_index("text", config=FTS())
        if indexed:
            table.create_index("vector", config=IvfPq())
        yield name, partial(theirs, table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sizes", type=int, nargs="+", default=[5000, 100_000], help="chunks")
    parser.add_argument("--queries", type=int, default=300)
    args = parser.parse_args()
    print(f"LanceDB {lancedb.__version__}; synthetic chunks and vectors; queries of 8 words\n")
    print("| Chunks | System | p50 ms | p95 ms | p50 / twinrank's |\n|---:|---|---:|---:|---:|")
    for size in args.sizes:
        print(f"Indexing {size:,} chunks", file=sys.stderr)
        corpus = Corpus(size)
        inputs = list(
            zip(corpus.queries(args.queries, 8), corpus.vectors(args.queries).tolist(), strict=True)
        )
        with tempfile.TemporaryDirectory() as folder:
            searches = dict(systems(Path(folder), corpus))
            # They take turns, so that a slow minute on the machine slows them all.
            rounds = [
                {name: percentiles(search, inputs[turn::ROUNDS]) for name, search in searches.items()}
                for turn in range(ROUNDS)
            ]
        times = {name: np.median([each[name] for each in rounds], axis=0) for name in searches}
        for name, (p50, p95) in times.items():
            ratio = p50 / times["twinrank"][0]
            print(f"| {size:,} | {name} | {p50:.2f} | {p95:.2f} | {ratio:.1f} |", flush=True)


if __name__ == "__main__":
    main()
