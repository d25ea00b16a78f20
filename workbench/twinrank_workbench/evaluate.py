"""One evaluation: each system's scores, how they differ, and where relevant documents were lost."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from twinrank.errors import BackendUnavailable
from twinrank.models import LEGS, Json
from twinrank_workbench import evaluate_systems, runs
from twinrank_workbench.evaluate_ceiling import ceiling
from twinrank_workbench.judgments import JudgedQuery
from twinrank_workbench.runs import MAIN, METRICS, Batch, Run, Scores
from twinrank_workbench.significance import TIE, compare
from twinrank_workbench.targets import Target

VERSION = 1


def evaluate(
    target: Target, queries: Sequence[JudgedQuery], fields: Json, probe_depth: int | None = None
) -> tuple[Json, dict[str, Run]]:
    """The result, which is also the form of a saved run, and each system's rankings."""
    batch = runs.retrieve(target, queries, fields, need_text=False)
    scored = [each.query for each in batch.retrievals]
    if not scored:
        raise BackendUnavailable("no query could be scored", next(iter(batch.left_out.values())))
    rankings = evaluate_systems.runs(batch)
    scores = {system: runs.score(scored, run) for system, run in rankings.items()}
    systems = {system: runs.means(scores[system]) | _latency(batch, system) for system in scores}
    pairs = [
        *(("hybrid", other) for other in ("dense", "bm25", "minmax")),
        *((system, "rrf") for system in scores if "rrf" in scores and system not in (*LEGS, "rrf")),
        ("bm25", "dense"),
    ]
    kinds = defaultdict(list)
    for query in scored:
        kinds[query.kind].append(query.id)
    result = {
        "version": VERSION,
        "settings": _settings(batch)
        | {name: fields[name] for name in ("filter", "boosts") if name in fields},
        "judged": len(queries),
        "scored": len(scored),
        "left_out": [
            {"id": query.id, "query": query.text, "reason": batch.left_out[query.id]}
            for query in queries
            if query.id in batch.left_out
        ],
        "missing_ids": batch.inventory.missing,
        "systems": systems,
        "comparisons": [
            {"system": ours, "against": theirs, **contrast(scored, scores[ours], scores[theirs])}
            for ours, theirs in pairs
        ],
        "kinds": {
            kind: _of_kind(ids, scores, pairs)
            for kind, ids in sorted(kinds.items(), key=lambda item: (-len(item[1]), item[0]))
        },
        "ceiling": ceiling(target, batch, fields, systems["hybrid"][MAIN], probe_depth),
        "queries": [
            {
                "id": query.id,
                "query": query.text,
                "kind": query.kind,
                "digest": digest(query),
                "scores": {
                    system: {metric: scores[system][metric][query.id] for metric in METRICS}
                    for system in scores
                },
            }
            for query in scored
        ],
    }
    return result, rankings


def digest(query: JudgedQuery) -> str:
    """Equal only for queries that score a ranking alike, whatever their ids or places in a file."""
    grades = sorted((id, query.relevance[id]) for id in query.relevant)
    return hashlib.sha256(json.dumps([query.text, grades]).encode()).hexdigest()[:16]


def contrast(queries: Sequence[JudgedQuery], ours: Scores, theirs: Scores) -> Json:
    """The difference in each metric, and the queries won and lost, by the most first."""
    rows: list[Json] = [
        {"id": query.id, "query": query.text, "ours": ours[MAIN][query.id], "theirs": theirs[MAIN][query.id]}
        for query in queries
        if query.id in theirs[MAIN]
    ]
    rows.sort(key=lambda row: -abs(row["ours"] - row["theirs"]))
    return {
        "metrics": {metric: compare(ours[metric], theirs[metric]).to_json() for metric in METRICS},
        "wins": [row for row in rows if row["ours"] - row["theirs"] > TIE],
        "losses": [row for row in rows if row["theirs"] - row["ours"] > TIE],
    }


def _of_kind(ids: Collection[str], scores: Mapping[str, Scores], pairs: Sequence[tuple[str, str]]) -> Json:
    own = {
        system: {metric: {id: values[id] for id in ids} for metric, values in by_metric.items()}
        for system, by_metric in scores.items()
    }
    return {
        "queries": len(ids),
        "systems": {system: runs.means(by_metric) for system, by_metric in own.items()},
        "hybrid_against": {
            theirs: compare(own[ours][MAIN], own[theirs][MAIN]).to_json()
            for ours, theirs in pairs
            if ours == "hybrid"
        },
    }


def _latency(batch: Batch, system: str) -> dict[str, float]:
    """The first searches wait for a model to load or a function to start, so they count only if alone."""
    warm = batch.retrievals[runs.AT_ONCE :] or batch.retrievals[-1:]
    times = [evaluate_systems.milliseconds(each, system) for each in warm]
    return {f"p{share}_ms": round(float(np.percentile(times, share)), 1) for share in (50, 95)}


def _settings(batch: Batch) -> Json:
    """What was in force. A route replaces k and weights for its kind, so it is told apart from them."""
    unrouted = [each.settings for each in batch.retrievals if not each.settings["route"]]
    shared = unrouted[0] if unrouted else {**batch.retrievals[0].settings, "k": None, "weights": None}
    routes = {
        each.settings["route"]: {name: each.settings[name] for name in ("k", "weights")}
        for each in batch.retrievals
        if each.settings["route"]
    }
    named = {name: value for name, value in shared.items() if name not in ("kind", "route", "mode")}
    return named | {"routes": routes, "split": _split(batch)}


def _split(batch: Batch) -> bool:
    """Whether any judged or retrieved document has several chunks. No target records how it was filled."""
    owners = {entry["id"]: entry["document_id"] for each in batch.retrievals for entry in each.fused}
    return len(owners) > len(set(owners.values())) or max(batch.inventory.documents.values(), default=0) > 1
