"""Reciprocal rank fusion (Cormack, Clarke and Büttcher, 2009)."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from twinrank.models import Candidate, Chunk


class Ranked(NamedTuple):
    """A fused candidate. `score` and `fused_rank` are always those of plain fusion.

    `moves` is what each later step added to the score, so `final_score` is `score` plus their sum.
    """

    chunk: Chunk
    score: float
    dense_rank: int | None
    bm25_rank: int | None
    fused_rank: int
    final_score: float | None = None
    moves: Mapping[str, float] = MappingProxyType({})


def fuse(
    dense: Sequence[Candidate], bm25: Sequence[Candidate], k: float, dense_weight: float, bm25_weight: float
) -> list[Ranked]:
    """Score each id by the sum of weight / (k + rank) over the lists that hold it, best first.

    Ranks start at 1, after repeats are dropped. Of equal scores the better BM25 rank comes first,
    as shared words are evidence that a reader can check; failing that, the better dense rank.
    """
    # BM25 and vector scores share no scale, so only ranks are fused.
    dense_ranks, bm25_ranks = _ranks(dense), _ranks(bm25)
    chunks = {chunk.id: chunk for chunk, _ in (*bm25, *dense)}  # in the order of the tie rule
    scores = dict.fromkeys(chunks, 0.0)
    for ranks, weight in ((dense_ranks, dense_weight), (bm25_ranks, bm25_weight)):
        for id, rank in ranks.items():
            scores[id] += weight / (k + rank)
    return [
        Ranked(chunks[id], scores[id], dense_ranks.get(id), bm25_ranks.get(id), rank)
        for rank, id in enumerate(sorted(scores, key=scores.__getitem__, reverse=True), start=1)
    ]


def _ranks(candidates: Sequence[Candidate]) -> dict[str, int]:
    distinct = dict.fromkeys([chunk.id for chunk, _ in candidates])
    return {id: rank for rank, id in enumerate(distinct, start=1)}
