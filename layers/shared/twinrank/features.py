"""What the learned reranker sees of a candidate: its ranks, and how its text matches the query."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, get_args

from twinrank.analysis import Analyser, pairs
from twinrank.fusion import Ranked

Feature = Literal[
    "dense_top",
    "dense_broad",
    "bm25_top",
    "bm25_broad",
    "document_dense",
    "document_bm25",
    "document_chunks",
    "first_chunk",
    "length",
    "terms",
    "rare_terms",
    "document_terms",
    "pairs",
    "identifiers",
    "title_terms",
    "title_covered",
    "lead_terms",
]
FEATURES: tuple[Feature, ...] = get_args(Feature)

_LEAD = 12  # words; in a text without a title, the opening does a title's work


def describe(
    query: str, ranked: Sequence[Ranked], depth: int, analyser: Analyser
) -> list[dict[Feature, float]]:
    """The features of the first `depth` candidates, each from 0 to about 1."""
    head = ranked[:depth]
    plain, variants = analyser.split(query)
    terms = dict.fromkeys(plain, 1.0)
    asked_pairs = dict.fromkeys(pairs(plain), 1.0)
    identifiers = dict.fromkeys(variants, 1.0)
    wanted = {*terms, *identifiers}

    titles = [analyser.split(hit.chunk.title) for hit in head]
    texts = [analyser.split(hit.chunk.text) for hit in head]
    held = [
        wanted & {*title[0], *title[1], *text[0], *text[1]} for title, text in zip(titles, texts, strict=True)
    ]
    # The index's statistics are out of reach, so a term is rare if few of these candidates hold it.
    holders = Counter(term for found in held for term in found)
    rarity = {term: math.log((len(head) + 1) / (holders[term] + 0.5)) for term in terms if term in holders}

    in_document: dict[str, set[str]] = {}
    for hit, found in zip(head, held, strict=True):
        in_document.setdefault(hit.chunk.document_id, set()).update(found)
    chunks = Counter(hit.chunk.document_id for hit in ranked)
    dense = _document_ranks((hit.dense_rank, hit) for hit in ranked)
    bm25 = _document_ranks((hit.bm25_rank, hit) for hit in ranked)

    return [
        {
            "dense_top": _reciprocal(hit.dense_rank, 1),
            "dense_broad": _reciprocal(hit.dense_rank, 20),
            "bm25_top": _reciprocal(hit.bm25_rank, 1),
            "bm25_broad": _reciprocal(hit.bm25_rank, 20),
            "document_dense": _reciprocal(dense.get(hit.chunk.document_id), 5),
            "document_bm25": _reciprocal(bm25.get(hit.chunk.document_id), 5),
            "document_chunks": math.log(chunks[hit.chunk.document_id]) / 3,
            "first_chunk": float(hit.chunk.id.endswith("#0")),
            "length": math.log1p(len(text)) / 3,
            "terms": _share(terms, found),
            "rare_terms": _share(rarity, found),
            "document_terms": _share(rarity, in_document[hit.chunk.document_id]),
            "pairs": _share(asked_pairs, pairs(title) + pairs(text)),
            "identifiers": _share(identifiers, found),
            "title_terms": _share(terms, title),
            "title_covered": _share(dict.fromkeys(title, 1.0), terms),
            "lead_terms": _share(terms, text[:_LEAD]),
        }
        for hit, found, (title, _), (text, _) in zip(head, held, titles, texts, strict=True)
    ]


def _reciprocal(rank: int | None, k: int) -> float:
    return 0 if rank is None else (k + 1) / (k + rank)


def _share(weights: Mapping[str, float], found: Iterable[str]) -> float:
    # fsum gives the same result in any order, and a set's order differs between processes.
    return math.fsum(weights[term] for term in weights.keys() & found) / (sum(weights.values()) or 1)


def _document_ranks(hits: Iterable[tuple[int | None, Ranked]]) -> dict[str, int]:
    """Each document's place in one leg, were that leg collapsed to documents."""
    listed = sorted((rank, hit.chunk.document_id) for rank, hit in hits if rank)
    return {id: place for place, id in enumerate(dict.fromkeys(id for _, id in listed), start=1)}
