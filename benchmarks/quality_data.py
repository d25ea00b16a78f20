"""A BEIR folder as every system gets it: the same chunks, the same vectors, the same scoring."""

import argparse
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.quality_cache import CachedEmbedder
from twinrank import chunking
from twinrank.models import Document
from twinrank.readers import files
from twinrank_workbench import datasets, runs

DEPTH = 50


def parser(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path, metavar="BEIR_FOLDER")
    cache = Path.home() / ".cache/twinrank/vectors.sqlite"
    parser.add_argument("--cache", type=CachedEmbedder, default=str(cache), dest="embedder", metavar="FILE")
    return parser


@dataclass
class Collection:
    folder: Path
    embedder: CachedEmbedder

    def __post_init__(self):
        self.corpus = next(self.folder.glob("corpus.jsonl*"))
        self.queries = [query for query in datasets.read(self.folder) if query.relevant]

    def documents(self):
        with self.corpus.open("rb") as file:
            found = files.read(file, self.corpus.name, self.corpus.name)
            return [each for each in found if isinstance(each, Document)]

    def chunks(self, split=chunking.split):
        """Each chunk's document and text."""
        return [(each, text) for each in self.documents() for text in split(each, self.embedder)]

    def inputs(self, chunks, embedded=chunking.embedding_input):
        return [embedded(each.title, text, self.embedder) for each, text in chunks]

    def vectors(self, texts):
        batches = (texts[start : start + 256] for start in range(0, len(texts), 256))
        return np.vstack([np.array(self.embedder.embed_documents(batch), np.float32) for batch in batches])

    def ndcg(self, chunks, rankings):
        """The mean nDCG@10 of a list of chunk numbers for each query. A document is at its best chunk."""
        run = {
            query.id: list(dict.fromkeys(chunks[number][0].id for number in ranking))
            for query, ranking in zip(self.queries, rankings, strict=True)
        }
        return fmean(runs.score(self.queries, run, [runs.MAIN])[runs.MAIN].values())


def best(scores, depth=DEPTH):
    return np.argsort(-scores, kind="stable")[:depth].tolist()


def print_table(columns):
    """`columns` maps each collection's name to its nDCG@10 by row."""
    print("| nDCG@10 |", " | ".join(columns), "| mean |")
    print("|---|" + "---:|" * (len(columns) + 1))
    for row in next(iter(columns.values())):
        values = [column[row] for column in columns.values()]
        print(f"| {row} |", " | ".join(f"{value:.3f}" for value in (*values, fmean(values))), "|")
