"""One search: both legs at once, inside one deadline, then ranking."""

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import lru_cache, partial

from twinrank import analysis, calls, filters, profiles, ranking
from twinrank.catalog import Catalog, check_model
from twinrank.contract import LegReport, Notice, SearchRequest
from twinrank.errors import BackendUnavailable, InvalidRequest, Misconfigured
from twinrank.hedging import Reader, directly, spawn
from twinrank.liveness import Filled, Revisions, fill, keep_held
from twinrank.models import LEGS, Candidate, Chunk, Json, Layout, Leg, LexicalQuery, Scope, Term, Vector
from twinrank.ports import Stores
from twinrank.settings import Settings

Outcome = tuple[list[Candidate], LegReport]

CACHED_QUERIES = 256  # embeddings only: results are never cached
FLOAT32 = (1e-18, 1e18)  # the sizes whose squares a float32 can hold


@dataclass(slots=True)
class Search:
    """All that is known about one search. The reply and the log event are both views of it."""

    request: SearchRequest
    filter: filters.Filter
    plan: ranking.Plan
    rerank_model: str | None = None
    layout: Layout | None = None
    terms: Sequence[Term] = ()
    lists: dict[Leg, list[Candidate]] = field(default_factory=lambda: {leg: [] for leg in LEGS})
    legs: dict[str, LegReport] = field(
        default_factory=lambda: {leg: LegReport(status="skipped", count=0, ms=0.0) for leg in LEGS}
    )
    rerank: LegReport | None = None
    ranked: Sequence[ranking.Ranked] = ()  # every fused candidate
    listed: Sequence[ranking.Ranked] = ()  # those within `per_document`
    notices: list[Notice] = field(default_factory=list)

    @property
    def page(self) -> Sequence[ranking.Ranked]:
        return self.listed[self.request.offset : self.request.offset + self.request.limit]

    @property
    def degraded(self) -> bool:
        return any("reason" in report for report in (*self.legs.values(), self.rerank) if report)

    def settings(self) -> Json:
        described = {**self.plan.describe(), "rerank_model": self.rerank_model, "mode": self.request.mode}
        return described | describe(self.layout) if self.layout else described


def describe(layout: Layout) -> Json:
    return {
        "model": layout.model,
        "dimension": layout.dimension,
        "language": layout.read_index.language,
        "analyser_version": layout.read_index.analyser_version,
    }


class Searcher:
    """Lives as long as the process, and is safe to share between threads."""

    def __init__(self, stores: Stores, settings: Settings) -> None:
        self._stores = stores
        self._settings = settings
        self._catalog = Catalog(stores.table)
        self._read = {
            kind: Reader(backend) if stores.remote else directly
            for kind, backend in {
                "embed": "bedrock",
                "rerank": "bedrock",
                "dense": "s3vectors",
                "text": "s3vectors",
                "bm25": "quickwit",
                "layout": "dynamodb",
                "live": "dynamodb",
            }.items()
        }
        self._embed = lru_cache(CACHED_QUERIES)(
            lambda query: self._read["embed"](partial(stores.embedder.embed_query, query))
        )

    def prepare(self, request: SearchRequest) -> Search:
        """Refuse all that can be refused without a call."""
        if request.vector is not None:
            self._check_vector(request.vector)
        plan = ranking.resolve(request, self._profile(request))
        reranker = self._stores.reranker if plan.rerank else None
        if plan.rerank and not reranker:
            raise InvalidRequest("rerank: no reranking model is set (TWINRANK_RERANK_MODEL, on AWS)")
        return Search(request, filters.parse(request.filter), plan, reranker.model if reranker else None)

    def run(self, search: Search) -> None:
        """Fill in `search`. If this raises, it holds what was learned until then."""
        # On a laptop the first search may load or download the model, and nothing waits on a network.
        with calls.deadline(self._settings.deadline_ms / 1000) if self._stores.remote else nullcontext():
            analyser = self._retrieve(search)
            dense, bm25 = search.lists["dense"], search.lists["bm25"]
            search.ranked = ranking.rank(
                search.request.query, dense, bm25, search.plan, analyser, time.time()
            )
            if (
                search.plan.recency
                and search.ranked
                and not any("recency" in hit.moves for hit in search.ranked)
            ):
                message = "Recency lifted no hit. Its key must hold epoch seconds or an ISO 8601 date."
                search.notices.append(Notice(code="NoRecentDate", message=message))
            if search.plan.rerank and search.ranked:
                self._rerank(search)
            search.listed = ranking.cap(search.ranked, search.plan.per_document)

    def layout(self) -> Layout:
        layout = self._read["layout"](self._catalog.layout)
        if layout is None:
            raise Misconfigured("nothing has been indexed here yet; run `twinrank index`")
        check_model(layout, self._stores.embedder)
        return layout

    def _retrieve(self, search: Search) -> analysis.Analyser:
        mode = search.request.mode
        wanted = [] if search.filter == filters.NOTHING else [leg for leg in LEGS if mode in (leg, "hybrid")]
        revisions = Revisions(lambda ids: self._read["live"](partial(self._catalog.live, ids)))

        dense: Callable[[], Outcome] = partial(_attempt, partial(self._dense, search, revisions))
        if "dense" in wanted and self._stores.remote:
            dense = spawn(dense).result
        search.layout = self.layout()
        index = search.layout.read_index
        analyser = analysis.analyser(index.language, index.analyser_version)
        search.terms = analyser.query(search.request.query)
        bm25 = partial(_attempt, partial(self._bm25, search, revisions, index.name))

        for leg in reversed(wanted):  # BM25 first, while the dense leg is under way
            search.lists[leg], search.legs[leg] = dense() if leg == "dense" else bm25()
        if wanted and all(search.legs[leg]["status"] != "ok" for leg in wanted):
            reasons = "; ".join(dict.fromkeys(search.legs[leg]["reason"] for leg in wanted))
            raise BackendUnavailable("no leg answered", reasons, retryable=True)
        if revisions.failure and not any(search.lists.values()):
            raise revisions.failure
        return analyser

    def _dense(self, search: Search, revisions: Revisions) -> Filled:
        embedder, query = self._stores.embedder, search.request.query
        vector: Vector | None = search.request.vector
        if vector is None:
            vector = self._embed(query)
            if embedder.measure(query) > embedder.window:
                message = (
                    "The query is longer than the embedding model reads, so the dense leg used its start."
                )
                search.notices.append(Notice(code="QueryCut", message=message))

        def ask(scope: Scope, limit: int) -> list[Candidate]:
            return self._read["dense"](partial(self._stores.dense.search, vector, scope, limit))

        verify = list if self._stores.dense_attached else revisions.keep_live
        return fill(ask, verify, revisions.known, search.filter, search.plan.depth)

    def _bm25(self, search: Search, revisions: Revisions, index: str) -> Filled:
        if not search.terms and not self._stores.lexical_attached:
            return Filled()
        query = LexicalQuery(search.request.query, search.terms)

        def ask(scope: Scope, limit: int) -> list[Candidate]:
            return self._read["bm25"](partial(self._stores.lexical.search, index, query, scope, limit))

        def get(keys: Collection[str]) -> dict[str, Chunk]:
            return self._read["text"](partial(self._stores.dense.get, keys))

        verify = partial(keep_held, get=get) if self._stores.dense_attached else revisions.keep_live
        return fill(ask, verify, revisions.known, search.filter, search.plan.depth)

    def _rerank(self, search: Search) -> None:
        reranker = self._stores.reranker
        assert reranker is not None
        head = [entry.chunk for entry in search.ranked[: search.plan.rerank_depth]]
        texts = [f"{chunk.title}\n{chunk.text}".strip() for chunk in head]
        start = time.perf_counter()
        try:
            scores = self._read["rerank"](partial(reranker.rerank, search.request.query, texts))
        except BackendUnavailable as error:
            search.rerank = _failed(error, start)
            search.notices.append(Notice(code="RerankFailed", message="The hits are in their fused order."))
        else:
            search.ranked = ranking.reranked(search.ranked, scores)
            search.rerank = LegReport(status="ok", count=len(scores), ms=ms_since(start))

    def _profile(self, request: SearchRequest) -> profiles.Profile | None:
        profile = request.profile or self._settings.profile or None
        try:
            if isinstance(profile, str):
                profile = profiles.load(self._settings.profiles, profile)
            if profile and profile.model != self._stores.embedder.model:
                raise InvalidRequest(
                    f"profile: {profile.name!r} was tuned on {profile.model}, "
                    f"but this index uses {self._stores.embedder.model}; run `twinrank tune` on it"
                )
        except InvalidRequest as error:
            if request.profile:
                raise
            raise Misconfigured(f"TWINRANK_PROFILE names a wrong {error}") from None
        return profile

    def _check_vector(self, vector: Vector) -> None:
        dimension = self._stores.embedder.dimension
        if len(vector) != dimension:
            raise InvalidRequest(f"vector: has {len(vector)} dimensions, but the index has {dimension}")
        if not FLOAT32[0] < max(max(vector), -min(vector)) < FLOAT32[1]:
            raise InvalidRequest("vector: is all zeros, or too large or small for float32")


def ms_since(start: float) -> float:
    return round((time.perf_counter() - start) * 1000, 1)


def _attempt(retrieve: Callable[[], Filled]) -> Outcome:
    start = time.perf_counter()
    try:
        filled = retrieve()
    except BackendUnavailable as error:
        return [], _failed(error, start)
    report = LegReport(
        status="ok",
        count=len(filled.candidates),
        ms=ms_since(start),
        asked=filled.asked,
        returned=filled.returned,
        dropped=filled.dropped,
    )
    if filled.shortfall:
        report["reason"] = filled.shortfall
    return filled.candidates, report


def _failed(error: BackendUnavailable, start: float) -> LegReport:
    return LegReport(
        status="timeout" if error.timeout else "error", count=0, ms=ms_since(start), reason=str(error)
    )
