"""What each part of the default ranking adds: every row changes one thing, and nothing else.

python -m benchmarks.quality_parts data/scifact data/cranfield [--skip-chunking]

It uses twinrank's analyser, chunker, BM25 engine and fusion, without the catalog. The rows on
chunking embed each corpus again, which takes most of the time.
"""

import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import SimpleNamespace

from benchmarks.quality_data import Collection, best, parser, print_table
from twinrank import chunking
from twinrank.analysis import Analyser
from twinrank.fusion import fuse
from twinrank.kinds import classify
from twinrank.models import FIELDS, Candidate, Chunk, LexicalQuery, Scope
from twinrank.ranking import DEFAULT_DEPTH, DEFAULT_K
from twinrank_workbench.embedded.bm25 import TantivyStore

DEEPEST = 100


class Unstemmed(Analyser):
    def _stem(self, word):
        return word


class WithStopWords(Analyser):
    def _is_stop(self, written):
        return False


class Unjoined(Analyser):
    def split(self, text):
        return super().split(text)[0], []


def whole(document, embedder):
    return [document.text]


def halved(document, embedder):
    return chunking.split(document, SimpleNamespace(window=embedder.window // 2, measure=embedder.measure))


def title_last(title, text, embedder):
    return f"{text}\n{title}".strip()


def title_nowhere(title, text, embedder):
    return text or title


@dataclass(frozen=True)
class Recipe:
    split: Callable = chunking.split
    embedded: Callable = chunking.embedding_input
    analyser: type = Analyser
    fields: tuple = FIELDS
    k: float = DEFAULT_K
    depth: int = DEFAULT_DEPTH
    routes: dict = field(default_factory=dict)  # the two legs' weights, by kind of query


RANKING = {
    "the default": Recipe(),
    "no stems": Recipe(analyser=Unstemmed),
    "stop words kept": Recipe(analyser=WithStopWords),
    "identifiers not joined": Recipe(analyser=Unjoined),
    "no word pairs": Recipe(fields=("body", "title")),
    "no extra weight for titles": Recipe(fields=("body", "pairs")),
    **{f"k = {k}": Recipe(k=k) for k in (1, 2, 5, 10, 20, 60) if k != DEFAULT_K},
    **{f"depth {depth}": Recipe(depth=depth) for depth in (20, DEEPEST)},
    **{
        f"`{kind}` queries at half the dense weight": Recipe(routes={kind: (0.5, 1)})
        for kind in ("product", "code", "acronym")
    },
    "`question` queries at half the BM25 weight": Recipe(routes={"question": (1, 0.5)}),
}
CHUNKING = {
    "documents not split": Recipe(split=whole),
    "chunks of half the size": Recipe(split=halved),
    "title embedded after the text": Recipe(embedded=title_last),
    "title not embedded": Recipe(embedded=title_nowhere),
}


class Bench:
    """Recipes that share chunks, vectors or a BM25 index share the work too."""

    def __init__(self, collection, folder):
        self.collection, self.store = collection, TantivyStore(folder)
        self.asked = [query.text for query in collection.queries]
        for name in ("chunks", "index", "dense", "bm25"):
            setattr(self, name, cache(getattr(self, name)))

    def chunks(self, split):
        parts = self.collection.chunks(split)
        return parts, [
            Chunk(str(n), str(n), document.id, "r", document.title, "", text, {})
            for n, (document, text) in enumerate(parts)
        ]

    def index(self, split, analyser):
        name, chunks, analyse = (
            f"{split.__name__}-{analyser.__name__}",
            self.chunks(split)[1],
            analyser().analyse,
        )
        self.store.create(name)
        self.store.add(name, chunks, [analyse(chunk.title, chunk.text) for chunk in chunks])
        return name

    def dense(self, split, embedded):
        parts, chunks = self.chunks(split)
        vectors = self.collection.vectors(self.collection.inputs(parts, embedded))
        scores = self.collection.vectors(self.asked) @ vectors.T
        return [[Candidate(chunks[n], row[n]) for n in best(row, DEEPEST)] for row in scores]

    def bm25(self, split, analyser, fields):
        index, terms = self.index(split, analyser), analyser().query
        queries = (LexicalQuery(text, [t for t in terms(text) if t.field in fields]) for text in self.asked)
        return [self.store.search(index, query, Scope(), DEEPEST) for query in queries]

    def ndcg(self, recipe):
        dense = self.dense(recipe.split, recipe.embedded)
        bm25 = self.bm25(recipe.split, recipe.analyser, recipe.fields)
        rankings = []
        for text, *lists in zip(self.asked, dense, bm25, strict=True):
            weights = recipe.routes.get(classify(text), (1, 1))
            fused = fuse(*(found[: recipe.depth] for found in lists), recipe.k, *weights)
            rankings.append([int(hit.chunk.key) for hit in fused])
        return self.collection.ndcg(self.chunks(recipe.split)[0], rankings)


def main():
    options = parser(__doc__)
    options.add_argument("--skip-chunking", action="store_true")
    args = options.parse_args()
    recipes, columns = RANKING | ({} if args.skip_chunking else CHUNKING), {}
    for folder in args.folders:
        with tempfile.TemporaryDirectory() as scratch:
            bench = Bench(Collection(folder, args.embedder), Path(scratch))
            columns[folder.name] = {name: bench.ndcg(recipe) for name, recipe in recipes.items()}
        print(folder.name, columns[folder.name], file=sys.stderr)
    print_table(columns)


if __name__ == "__main__":
    main()
