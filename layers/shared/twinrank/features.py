"""What the learned reranker sees of a candidate: its ranks, and how its text matches the query."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, get_args

from twinrank.fusion import Ranked

if TYPE_CHECKING:
    from twinrank.analysis import Analyser

Feature = Literal["dense_top", "dense_broad", "bm25_top", "bm25_broad"]
FEATURES: tuple[Feature, ...] = get_args(Feature)


def describe(
    query: str, ranked: Sequence[Ranked], depth: int, analyser: "Analyser"
) -> list[dict[Feature, float]]:
    """The features of the first `depth` candidates."""
    return [
        {
            "dense_top": _reciprocal(hit.dense_rank, 1),
            "dense_broad": _reciprocal(hit.dense_rank, 20),
            "bm25_top": _reciprocal(hit.bm25_rank, 1),
            "bm25_broad": _reciprocal(hit.bm25_rank, 20),
        }
        for hit in ranked[:depth]
    ]


def _reciprocal(rank: int | None, k: int) -> float:
    return 0 if rank is None else (k + 1) / (k + rank)
