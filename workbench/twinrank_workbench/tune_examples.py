"""One judged query's retrieval, as arrays, so that hundreds of settings can be scored at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from twinrank import features
from twinrank.analysis import Analyser
from twinrank.fusion import Ranked, fuse
from twinrank.kinds import Kind, classify
from twinrank.ranking import DEFAULT_DEPTH, DEFAULT_K
from twinrank_workbench.runs import Retrieval

Floats = NDArray[np.float64]

CUTOFF = 10
HEAD = 40  # the fused hits that a learned model reorders

DEPTHS = (20, DEFAULT_DEPTH, 100)
KS = (1, 2, DEFAULT_K, 10, 20, 60)
WEIGHTS = (
    (1, 0),
    (1, 0.15),
    (1, 0.3),
    (1, 0.5),
    (1, 0.7),
    (1, 1),
    (0.7, 1),
    (0.5, 1),
    (0.3, 1),
    (0.15, 1),
    (0, 1),
)


@dataclass(frozen=True, slots=True)
class Example:
    """`grid` holds nDCG@10 by depth, k and weights. The rest describes the default fusion's hits."""

    id: str
    kind: Kind
    grid: Floats
    judged: "Judged"
    features: Floats


class Judged:
    """The judgments on a list of chunks. Units are numbered in order of their first chunk."""

    def __init__(self, retrieval: Retrieval, hits: Sequence[Ranked]) -> None:
        numbers: dict[str, int] = {}
        self.units = np.array(
            [numbers.setdefault(retrieval.units[hit.chunk.id], len(numbers)) for hit in hits], int
        )
        relevance = retrieval.query.relevance
        best = np.sort(np.maximum(list(relevance.values()), 0))[::-1][:CUTOFF]
        ideal = best @ _discount(np.arange(len(best)))
        self.gains: Floats = np.array([max(relevance.get(unit, 0), 0) for unit in numbers]) / ideal

    def ndcg(self, scores: Floats) -> Floats:
        """nDCG@10 for each row of scores. Equal scores keep their order; a unit stands at its best chunk."""
        relevant = np.flatnonzero(self.gains)
        if not len(relevant):
            return np.zeros(len(scores))
        places = np.argsort(np.argsort(-scores, kind="stable"))
        grouped = np.argsort(self.units)
        starts = np.searchsorted(self.units[grouped], np.arange(len(self.gains)))
        best = np.minimum.reduceat(places[:, grouped], starts, axis=1)
        ahead = (best[:, None, :] < best[:, relevant, None]).sum(axis=2)
        return _discount(ahead) @ self.gains[relevant]


def _discount(ahead: NDArray[np.int_]) -> Floats:
    return np.where(ahead < CUTOFF, 1 / np.log2(ahead + 2), 0)


def example(retrieval: Retrieval, analyser: Analyser) -> Example:
    """A shallower search returns the start of a deeper one's lists, so one retrieval serves every depth."""
    query = retrieval.query
    hits = _fused(retrieval, DEFAULT_DEPTH, 1)
    rows = features.describe(query.text, hits, HEAD, analyser)
    table = np.array([[row[name] for name in features.FEATURES] for row in rows], float)
    grid = np.array([_grid(retrieval, depth) for depth in DEPTHS])
    table = table.reshape(len(rows), len(features.FEATURES))
    return Example(query.id, classify(query.text), grid, Judged(retrieval, hits), table)


def _fused(retrieval: Retrieval, depth: int, weight: float) -> list[Ranked]:
    return fuse(retrieval.lists["dense"][:depth], retrieval.lists["bm25"][:depth], DEFAULT_K, weight, weight)


def _grid(retrieval: Retrieval, depth: int) -> Floats:
    hits = _fused(retrieval, depth, 0)  # with no weight all hits tie, so they come in the tie rule's order
    dense = np.array([hit.dense_rank or np.inf for hit in hits])
    bm25 = np.array([hit.bm25_rank or np.inf for hit in hits])
    k, weights = np.array(KS)[:, None, None], np.array(WEIGHTS)
    scores = weights[:, :1] / (k + dense) + weights[:, 1:] / (k + bm25)
    rows = scores.reshape(len(KS) * len(WEIGHTS), len(hits))
    return Judged(retrieval, hits).ndcg(rows).reshape(len(KS), len(WEIGHTS))
