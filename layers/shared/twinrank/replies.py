"""A search as its reply, and the rule that fits a reply into a size limit."""

import json
from collections.abc import Sequence
from typing import Any

from twinrank.contract import Explanation, Fused, Hit, Listed, Notice, Passage, Ranks, SearchReply
from twinrank.models import LEGS, Candidate, Chunk, Json
from twinrank.ranking import Ranked
from twinrank.search import Search

STEP_FUNCTIONS_BYTES = 250 * 1024  # of 256 KiB; the lambda:invoke task wraps the reply in its own fields
LAMBDA_BYTES = 5_000_000  # of 6 MB
HTTP_BYTES = 3_000_000  # it leaves Lambda as a JSON string, and escaping can double it


def reply(query_id: str, search: Search, candidates: list[Fused]) -> SearchReply:
    first = search.request.offset + 1
    hits = [
        Hit(**passage(entry.chunk), **_ranks(entry, rank)) for rank, entry in enumerate(search.page, first)
    ]
    result = SearchReply(query_id=query_id, degraded=search.degraded, hits=hits, legs=search.legs)
    if search.rerank:
        result["rerank"] = search.rerank
    if search.notices:
        result["notices"] = search.notices
    if search.request.explain:
        result["explain"] = Explanation(
            settings=search.settings(),
            terms=[term._asdict() for term in search.terms],
            dense=_listed(search.lists["dense"]),
            bm25=_listed(search.lists["bm25"]),
            fused=candidates,
        )
    return result


def fused(search: Search) -> list[Fused]:
    """Every fused candidate, best first. One that `per_document` cut has no rank."""
    ranks = {entry.chunk.id: rank for rank, entry in enumerate(search.listed, 1)}
    return [
        {
            "id": entry.chunk.id,
            "document_id": entry.chunk.document_id,
            "source": entry.chunk.source,
            **_ranks(entry, ranks.get(entry.chunk.id)),
        }
        for entry in search.ranked
    ]


def passage(chunk: Chunk) -> Passage:
    return Passage(
        id=chunk.id,
        document_id=chunk.document_id,
        source=chunk.source,
        title=chunk.title,
        text=chunk.text,
        metadata=dict(chunk.metadata),
    )


def fit(reply: Json, limit: int) -> Json:
    """Shrink a reply to `limit` bytes of JSON, giving up no more than it must."""
    if _size(reply) <= limit:
        return reply
    return _fit_search(reply, limit) if "hits" in reply else _fit_documents(reply, limit)


def _fit_documents(reply: Json, limit: int) -> Json:
    """Chunks go, from the last."""
    reply = {**reply, "truncated": True}
    excess = _size(reply) - limit
    for document in reversed(reply["documents"].values()):
        while excess > 0 and document.get("chunks"):
            excess -= _size(document["chunks"].pop())
    return reply


def _fit_search(reply: Json, limit: int) -> Json:
    """In order: the text and metadata in `explain`, `explain`, hits from the last, the one hit's text."""
    notice = Notice(code="ReplyCut", message=f"To fit {limit} bytes, this reply lacks:")
    reply = {**reply, "truncated": True, "notices": [*reply.get("notices", []), notice]}
    limit -= 200  # for the rest of the notice
    lacks = []
    if "explain" in reply:
        bare = {leg: [{**row, "text": "", "metadata": {}} for row in reply["explain"][leg]] for leg in LEGS}
        reply["explain"] = {**reply["explain"], **bare}
        lacks = ["the text and metadata in explain"]
        if _size(reply) > limit:
            del reply["explain"]
            lacks = ["explain"]
    hits, excess = list(reply["hits"]), _size(reply) - limit
    while excess > 0 and len(hits) > 1:
        excess -= _size(hits.pop())
    if len(hits) < len(reply["hits"]):
        lacks.append(
            f"the last {len(reply['hits']) - len(hits)} hits (ask again with offset {hits[-1]['rank']})"
        )
    if excess > 0 and hits:
        hit = hits[0] = dict(hits[0])
        room = _size(hit) - excess
        while hit["text"] and _size(hit) > room:
            hit["text"] = hit["text"][: len(hit["text"]) * 9 // 10]
        lacks.append("the end of the first hit's text")
    notice["message"] += f" {'; '.join(lacks)}."
    return {**reply, "hits": hits}


def _size(value: Any) -> int:
    # With escapes and spaces: the largest form that a runtime may send.
    return len(json.dumps(value))


def _ranks(entry: Ranked, rank: int | None) -> Ranks:
    ranks: Ranks = {
        "rank": rank,
        "score": entry.score,
        "dense_rank": entry.dense_rank,
        "bm25_rank": entry.bm25_rank,
    }
    if entry.final_score is not None:
        ranks["final_score"] = entry.final_score
    if entry.final_score is not None or entry.moves or rank not in (None, entry.fused_rank):
        ranks["fused_rank"] = entry.fused_rank
    if entry.moves:
        ranks["moves"] = dict(entry.moves)
    return ranks


def _listed(candidates: Sequence[Candidate]) -> list[Listed]:
    return [
        Listed(**passage(chunk), rank=rank, score=score) for rank, (chunk, score) in enumerate(candidates, 1)
    ]
