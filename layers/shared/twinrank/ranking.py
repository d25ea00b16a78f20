"""Ranking, as one pure function of the two lists and the settings: fuse, reorder, boost."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from twinrank import features, filters
from twinrank.analysis import Analyser
from twinrank.contract import SearchRequest
from twinrank.fusion import Ranked as Ranked
from twinrank.fusion import fuse
from twinrank.kinds import Kind, classify
from twinrank.models import Candidate, Json
from twinrank.profiles import Linear, Profile, Recency, Route, Weights, parse_boosts

DEFAULT_K = 5
DEFAULT_DEPTH = 50

_DAY = 86_400
_MILLISECONDS_FROM = 1e11  # as seconds this is the year 5138, and as milliseconds 1973
_EPOCH = re.compile(r"\s*\d{9,13}(?:\.\d*)?\s*")  # eight digits are a date
_EQUAL = Weights.model_construct()
_NO_ROUTE = Route.model_construct()
_NO_PROFILE = Profile.model_construct(name="", model="")


@dataclass(frozen=True, slots=True)
class Plan:
    """The ranking settings in force for one search."""

    depth: int
    k: float
    weights: Weights
    per_document: int | None
    profile: str | None
    kind: Kind
    route: Kind | None
    linear: Linear | None
    boosts: tuple[tuple[filters.Filter, float], ...]
    recency: Recency | None
    rerank: bool
    rerank_depth: int

    def describe(self) -> Json:
        """This is logged, so it names a boost's keys and never its values."""
        return {
            "depth": self.depth,
            "k": self.k,
            "weights": {"dense": self.weights.dense, "bm25": self.weights.bm25},
            "per_document": self.per_document,
            "profile": self.profile,
            "kind": self.kind,
            "route": self.route,
            "linear": self.linear and self.linear.model_dump(),
            "boosts": [
                {"keys": sorted({leaf.key for leaf in filters.leaves(filter)}), "factor": factor}
                for filter, factor in self.boosts
            ],
            "recency": self.recency and self.recency.model_dump(),
            "rerank": self.rerank,
            "rerank_depth": self.rerank_depth,
        }


def resolve(request: SearchRequest, profile: Profile | None) -> Plan:
    """Take each setting from the request, else the query's route, else the profile, else the defaults.

    A request that sets `k` or `weights`, or asks for one leg, is neither routed nor reordered by
    the learned model: it gets the formula that it asked for.
    """
    saved = profile or _NO_PROFILE
    kind = classify(request.query)
    hybrid = request.mode == "hybrid"
    adaptive = hybrid and request.k is None and request.weights is None
    route = saved.routes.get(kind, _NO_ROUTE) if adaptive else _NO_ROUTE
    boosts, field = (saved.boosts, "profile.boosts") if request.boosts is None else (request.boosts, "boosts")
    return Plan(
        depth=request.depth or saved.depth or DEFAULT_DEPTH,
        k=request.k or route.k or saved.k or DEFAULT_K,
        weights=request.weights or route.weights or (saved.weights if hybrid else None) or _EQUAL,
        per_document=request.per_document,
        profile=saved.name or None,
        kind=kind,
        route=None if route is _NO_ROUTE else kind,
        linear=saved.linear if adaptive else None,
        boosts=parse_boosts(boosts, field),
        recency=request.recency or saved.recency,
        rerank=saved.rerank if request.rerank is None else request.rerank,
        rerank_depth=saved.rerank_depth,
    )


def rank(
    query: str,
    dense: Sequence[Candidate],
    bm25: Sequence[Candidate],
    plan: Plan,
    analyser: Analyser,
    now: float,
) -> list[Ranked]:
    """Every candidate, best first. A later step leaves hits that it scores alike in their order."""
    ranked = fuse(dense, bm25, plan.k, plan.weights.dense, plan.weights.bm25)
    if plan.linear and dense and bm25:  # it was learned on two lists, and says nothing about one
        ranked = _learned(query, ranked, plan.linear, analyser)
    if plan.boosts:
        ranked = _scaled(ranked, "boost", [_boost(hit, plan) for hit in ranked])
    if plan.recency:
        ranked = _scaled(ranked, "recency", [_freshness(hit, plan.recency, now) for hit in ranked])
    return ranked


def reranked(ranked: Sequence[Ranked], scores: Sequence[float]) -> list[Ranked]:
    """Order the first hits by a model's scores, which become their final scores. The rest follow."""
    head = [_moved(hit, "rerank", score) for hit, score in zip(ranked, scores, strict=False)]
    tail = [_moved(hit, "rerank", _standing(hit)) for hit in ranked[len(head) :]]
    return sorted(head, key=_standing, reverse=True) + tail


def cap(ranked: Sequence[Ranked], per_document: int | None) -> list[Ranked]:
    """Keep each document's best chunks. Their scores are never added up."""
    if per_document is None:
        return list(ranked)
    seen: Counter[str] = Counter()
    kept = []
    for hit in ranked:
        seen[hit.chunk.document_id] += 1
        if seen[hit.chunk.document_id] <= per_document:
            kept.append(hit)
    return kept


def _standing(hit: Ranked) -> float:
    return hit.score if hit.final_score is None else hit.final_score


def _moved(hit: Ranked, step: str, score: float) -> Ranked:
    change = score - _standing(hit)
    return hit._replace(final_score=score, moves={**hit.moves, step: change} if change else hit.moves)


def _learned(query: str, ranked: list[Ranked], linear: Linear, analyser: Analyser) -> list[Ranked]:
    """Each hit takes the fused score of the place that it wins, so boosts mean the same with a model."""
    merits = [
        sum(weight * row[name] for name, weight in linear.weights.items())
        for row in features.describe(query, ranked, linear.depth, analyser)
    ]
    order = [
        *sorted(range(len(merits)), key=merits.__getitem__, reverse=True),
        *range(len(merits), len(ranked)),
    ]
    return [_moved(ranked[old], "learned", place.score) for old, place in zip(order, ranked, strict=True)]


def _scaled(ranked: list[Ranked], step: str, factors: list[float]) -> list[Ranked]:
    moved = [_moved(hit, step, _standing(hit) * factor) for hit, factor in zip(ranked, factors, strict=True)]
    return sorted(moved, key=_standing, reverse=True)


def _boost(hit: Ranked, plan: Plan) -> float:
    fields = hit.chunk.filterable()
    return math.prod(factor for filter, factor in plan.boosts if filters.matches(filter, fields))


def _freshness(hit: Ranked, recency: Recency, now: float) -> float:
    """A hit without a readable date is not lifted, and a date in the future counts as now."""
    when = _epoch_seconds(hit.chunk.metadata.get(recency.key))
    if when is None:
        return 1
    return 1 + recency.weight * math.pow(0.5, max(0, now - when) / _DAY / recency.half_life_days)


def _epoch_seconds(value: object) -> float | None:
    if isinstance(value, str) and _EPOCH.fullmatch(value):
        value = float(value)
    if filters.is_number(value):
        return value / 1000 if value >= _MILLISECONDS_FROM else value
    if not isinstance(value, str):
        return None
    try:
        moment = datetime.fromisoformat(value.strip())
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
