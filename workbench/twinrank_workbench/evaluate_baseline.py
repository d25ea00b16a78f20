"""An evaluation against a saved one, and the rule by which that fails a CI job."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from twinrank.errors import InvalidRequest
from twinrank.models import Json
from twinrank.profiles import explain_invalid
from twinrank_workbench.evaluate import VERSION, contrast, digest
from twinrank_workbench.judgments import JudgedQuery, read_text
from twinrank_workbench.runs import MAIN, METRICS

FEWEST_QUERIES = 10  # with fewer, even a collapse may not test as significant
_OF_THE_INDEX = {"model", "dimension", "language", "analyser_version", "split"}


class SavedQuery(BaseModel):
    digest: str
    scores: dict[str, dict[str, Annotated[float, Field(ge=0, le=1.000001)]]]


class Saved(BaseModel):
    settings: dict[str, Any]
    judged: int
    queries: list[SavedQuery] = Field(min_length=1)


def load(path: Path) -> Saved:
    try:
        content = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InvalidRequest(f"{path} is not a saved run: {error}") from None
    version = content.get("version") if isinstance(content, dict) else None
    if version != VERSION:
        raise InvalidRequest(f"{path} has version {version!r}; this twinrank reads runs of version {VERSION}")
    try:
        saved = Saved.model_validate(content)
    except ValidationError as error:
        raise InvalidRequest(f"{path} is not a saved run: {explain_invalid(error)}") from None
    if not all(METRICS.keys() <= query.scores.get("hybrid", {}).keys() for query in saved.queries):
        raise InvalidRequest(f"{path} is not a saved run: a query lacks its hybrid scores")
    return saved


def compare(result: Json, queries: Sequence[JudgedQuery], saved: Saved) -> Json:
    """Hybrid now against hybrid then, on the queries whose text and relevant documents are the same."""
    before = {query.digest: query.scores["hybrid"] for query in saved.queries}
    now = {row["id"]: row["scores"]["hybrid"] for row in result["queries"]}
    shared = {query.id: key for query in queries if query.id in now and (key := digest(query)) in before}
    ours = {metric: {id: now[id][metric] for id in shared} for metric in METRICS}
    theirs = {metric: {id: before[key][metric] for id, key in shared.items()} for metric in METRICS}
    changes = {
        name: {"before": saved.settings.get(name), "after": result["settings"].get(name)}
        for name in {**result["settings"], **saved.settings}
        if saved.settings.get(name) != result["settings"].get(name)
    }
    return {
        "system": "hybrid",
        "against": "baseline",
        "compared": len(shared),
        "saved": saved.judged,  # not those scored: a baseline from an outage must not lower the bar
        "changed_settings": changes,
        "confounded": len(_variables(set(changes))) > 1,
        **contrast(queries, ours, theirs),
    }


def _variables(changed: set[str]) -> set[str]:
    """The changed settings, less those that only follow from another."""
    follows = {
        "profile": changed - {"profile"},
        "target": _OF_THE_INDEX,
        "dimension": {"model"},
        "rerank_model": {"rerank"},
    }
    return {name for name in changed if changed.isdisjoint(follows.get(name, ()))}


def gate(result: Json, tolerance: float, min_scored: float) -> Json:
    """A regression must be significant and over the tolerance. Too little evidence is no pass."""
    baseline = result["baseline"]
    difference = baseline["metrics"][MAIN]
    change = f"{MAIN} changed by {difference['mean']:+.3f} (p = {difference['p']:.3f})"
    if result["scored"] < min_scored * result["judged"]:
        passed, reason = False, f"only {result['scored']} of {result['judged']} queries could be scored"
    elif baseline["compared"] < min_scored * baseline["saved"]:
        passed, reason = (
            False,
            f"only {baseline['compared']} of the baseline's {baseline['saved']} queries could be compared;"
            " if it lacks them or their judgments have changed, save a new baseline",
        )
    elif baseline["compared"] < FEWEST_QUERIES:
        passed, reason = False, f"a test needs {FEWEST_QUERIES} queries, and there are {baseline['compared']}"
    elif difference["significant"] and difference["mean"] < -tolerance:
        passed, reason = False, f"a regression: {change}"
    else:
        passed, reason = True, f"no significant loss{f' over {tolerance}' if tolerance else ''}: {change}"
    return {"passed": passed, "reason": reason}
