"""What can be learned about one document in one search, by asking the target."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from twinrank import analysis, contract, filters
from twinrank.errors import BackendUnavailable, InvalidRequest
from twinrank.models import LEGS, Chunk, Json
from twinrank.profiles import MAX_DEPTH
from twinrank_workbench.render import query_terms
from twinrank_workbench.targets import Target

DEEPER = (200, MAX_DEPTH)


class Sighting(NamedTuple):
    """The document's best rank in a deeper list, or None if it is not in the first `searched`."""

    rank: int | None
    searched: int
    exhausted: bool  # the leg had no more to give


@dataclass
class Evidence:
    """`name` is a document's id or a chunk's. A logged search leaves the later fields unknown."""

    name: str
    settings: Json
    reports: dict[str, Json]  # of the legs, and of the reranker if it ran
    lists: dict[str, list[Json]]
    fused: list[Json]
    page: range  # of ranks
    indexed: bool | None = None  # None where the target cannot say
    chunks: list[Chunk] = field(default_factory=list)
    filter: filters.Filter = filters.EVERYTHING
    terms: list[str] | None = None
    joined: Sequence[str] = ()  # adjacent terms run together, which match too
    deeper: dict[str, Sighting] = field(default_factory=dict)

    def own(self, entries: Sequence[Json]) -> list[Json]:
        return [entry for entry in entries if self.name in (entry["document_id"], entry["id"])]

    def best(self, entries: Sequence[Json]) -> Json | None:
        return next(iter(self.own(entries)), None)

    def rank(self, leg: str) -> int | None:
        """Its best rank in a leg, within the depth or below it."""
        entry = self.best(self.lists[leg])
        return entry["rank"] if entry else self.deeper[leg].rank if leg in self.deeper else None

    @cached_property
    def passing(self) -> list[Chunk]:
        return [chunk for chunk in self.chunks if filters.matches(self.filter, chunk.filterable())]

    @cached_property
    def vocabulary(self) -> list[Sequence[str]]:
        """The BM25 terms of each chunk that passes the filter."""
        analyser = analysis.analyser(self.settings["language"], self.settings["analyser_version"])
        return [analyser.analyse(chunk.title, chunk.text)["body"] for chunk in self.passing]

    @cached_property
    def shared(self) -> list[str] | None:
        """The query's terms that the document holds, if both are known."""
        if self.terms is None or not self.passing:
            return None
        held = {term for terms in self.vocabulary for term in terms}
        return [term for term in (*self.terms, *self.joined) if term in held]


class Prober:
    """Runs one search, and variations on it, all through the real search path."""

    def __init__(self, target: Target, request: Json, name: str) -> None:
        self._parsed = contract.parse(contract.SearchRequest, request)
        self._target = target
        self._request = request
        self._name = name

    def gather(self) -> Evidence:
        evidence = self._search()
        look_up(self._target, evidence)
        if evidence.indexed is None:
            self._find_by_search(evidence)
        if evidence.passing:
            for leg in LEGS:
                if evidence.reports[leg]["status"] == "ok" and evidence.rank(leg) is None:
                    self._deepen(evidence, leg)
        return evidence

    def trial(self, **changes: Any) -> Evidence | None:
        """The search with other settings. None if it fails or is degraded, as that would prove nothing."""
        try:
            evidence = self._search(**changes)
        except BackendUnavailable:
            return None
        return None if any("reason" in report for report in evidence.reports.values()) else evidence

    def _search(self, **changes: Any) -> Evidence:
        request = {**self._request, **changes}
        reply = explained(self._target, request)
        explain, first = reply["explain"], self._parsed.offset + 1
        terms, joined = query_terms(explain)
        return Evidence(
            self._name,
            explain["settings"],
            reports(reply),
            {leg: explain[leg] for leg in LEGS},
            explain["fused"],
            range(first, first + self._parsed.limit),
            filter=filters.parse(request.get("filter")),
            terms=terms,
            joined=joined,
        )

    def _deepen(self, evidence: Evidence, leg: str) -> None:
        for depth in DEEPER:
            if trial := self.trial(mode=leg, depth=max(depth, evidence.settings["depth"]), rerank=False):
                count = len(trial.lists[leg])
                # An approximate index may return a short list although more would match.
                exhausted = leg == "bm25" and count < depth
                evidence.deeper[leg] = Sighting(trial.rank(leg), count, exhausted)
                if trial.rank(leg) or count < depth:
                    return

    def _find_by_search(self, evidence: Evidence) -> None:
        """For where the catalog cannot say, as with an attached index."""
        rows = evidence.own([row for leg in LEGS for row in evidence.lists[leg]])
        for filter in ({"document_id": self._name}, None):
            if trial := self.trial(filter=filter, mode="hybrid", depth=MAX_DEPTH, rerank=False):
                rows += trial.own([row for leg in LEGS for row in trial.lists[leg]])
            if rows:
                evidence.indexed = True
                evidence.chunks = list({row["id"]: _chunk(row) for row in rows}.values())
                return


def explained(target: Target, request: Json) -> Json:
    """An unlogged search with one hit, so that `explain` has all the room in the reply."""
    reply = target.call({**request, "explain": True, "limit": 1, "offset": 0}, log=False)
    if "explain" not in reply:
        raise InvalidRequest("depth: both lists do not fit in one reply; lower it")
    return reply


def reports(search: Json) -> dict[str, Json]:
    """Those of a reply or of a log event."""
    return {**search["legs"], **({"rerank": search["rerank"]} if search.get("rerank") else {})}


def look_up(target: Target, evidence: Evidence) -> None:
    """Add what the catalog says of the document now."""
    name = evidence.name
    if not name.strip():
        raise InvalidRequest("document_id: is blank")
    for document_id in filter(None, (name, name.rpartition("#")[0])):
        asked = {"operation": "documents", "ids": [document_id], "chunks": True}
        if (documents := target.call(asked)["documents"]) is None:
            return
        if document := documents.get(document_id):
            evidence.chunks = [_chunk(row) for row in evidence.own(document["chunks"])]
            evidence.indexed = document_id == name or bool(evidence.chunks)
            if len(document["chunks"]) < document["count"]:  # a reply holds only the first of very many
                listed = evidence.own([row for leg in LEGS for row in evidence.lists[leg] if "text" in row])
                evidence.chunks = list({c.id: c for c in [*evidence.chunks, *map(_chunk, listed)]}.values())
                evidence.indexed = True if evidence.chunks else None
            return
    evidence.indexed = False


def _chunk(row: Json) -> Chunk:
    return Chunk(
        "", row["id"], row["document_id"], "", row["title"], row["source"], row["text"], row["metadata"]
    )
