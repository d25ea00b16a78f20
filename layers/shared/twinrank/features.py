"""What the learned reranker sees of a candidate: its ranks, and how its text matches the query."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, get_args

from twinrank import words
from twinrank.analysis import Analyser, pairs
from twinrank.fusion import Ranked

Feature = Literal[
    "dense_top",
    "dense_broad",
    "bm25_top",
    "bm25_broad",
    "first_chunk",
    "length",
    "terms",
    "rare_terms",
    "sentence",
    "pairs",
    "identifiers",
    "fragments",
    "title_terms",
    "title_covered",
    "like_query",
    "like_leaders",
]
FEATURES: tuple[Feature, ...] = get_args(Feature)

_LEADERS = 6
_FRAGMENT = 4  # characters
_FRAGMENTS_FROM = 300  # the query's first characters; a longer one has whole words enough to match
_SENTENCE_END = re.compile(r"[.!?؟।]\s|[。！？\n]")
_PUNCTUATION = re.compile(r"[\W_]+")

Weighted = Mapping[str, float]


def describe(
    query: str, ranked: Sequence[Ranked], depth: int, analyser: Analyser
) -> list[dict[Feature, float]]:
    """The features of the first `depth` candidates, each from 0 to about 1."""
    head = ranked[:depth]
    plain, variants = analyser.split(query)
    terms, asked_pairs, identifiers = (dict.fromkeys(each, 1.0) for each in (plain, pairs(plain), variants))

    titles = [analyser.split(hit.chunk.title) for hit in head]
    sentences = [[analyser.split(each) for each in _SENTENCE_END.split(hit.chunk.text)] for hit in head]
    texts = [[term for found, _ in text for term in found] for text in sentences]
    counts = [Counter([*title, *text]) for (title, _), text in zip(titles, texts, strict=True)]
    rarity = _rarity(counts)
    rare = {term: rarity[term] for term in terms if term in rarity}
    vectors = [_unit({term: (1 + math.log(n)) * rarity[term] for term, n in c.items()}) for c in counts]
    direction = _unit(rare)

    start = _squeezed(query[:_FRAGMENTS_FROM])
    asked_fragments = dict.fromkeys(start[n : n + _FRAGMENT] for n in range(len(start) - _FRAGMENT + 1))
    squeezed = (_squeezed(hit.chunk.title + hit.chunk.text) for hit in head)
    fragments = [[fragment for fragment in asked_fragments if fragment in text] for text in squeezed]
    rare_fragments = _rarity(fragments)

    def features(place: int) -> dict[Feature, float]:
        hit, title, text = head[place], titles[place][0], texts[place]
        parts = [{*found, *others} for found, others in (titles[place], *sentences[place])]
        held = set().union(*parts)
        return {
            "dense_top": _reciprocal(hit.dense_rank, 1),
            "dense_broad": _reciprocal(hit.dense_rank, 20),
            "bm25_top": _reciprocal(hit.bm25_rank, 1),
            "bm25_broad": _reciprocal(hit.bm25_rank, 20),
            "first_chunk": float(hit.chunk.id.endswith("#0")),
            "length": math.log1p(len(text)) / 3,
            "terms": _share(terms, held),
            "rare_terms": _share(rare, held),
            "sentence": max(_share(rare, part) for part in parts),
            "pairs": _share(asked_pairs, pairs(title) + pairs(text)),
            "identifiers": _share(identifiers, held),
            "fragments": _share(rare_fragments, fragments[place]),
            "title_terms": _share(terms, title),
            "title_covered": _share(dict.fromkeys(title, 1.0), terms),
            "like_query": 3 * _dot(vectors[place], direction),
            "like_leaders": 5 * _like_leaders(place, head, vectors),
        }

    return [features(place) for place in range(len(head))]


def _like_leaders(place: int, head: Sequence[Ranked], vectors: Sequence[Weighted]) -> float:
    """Answers to one query resemble each other, so a hit gains from leading hits of other documents."""
    own = head[place].chunk.document_id
    trust = {n: 1 / (n + 2) for n, hit in enumerate(head[:_LEADERS]) if hit.chunk.document_id != own}
    return sum(_dot(vectors[place], vectors[n]) * trust[n] for n in trust) / (sum(trust.values()) or 1)


def _rarity(held: Sequence[Iterable[str]]) -> Weighted:
    """The index's statistics are out of reach, so a term is rare if few of these candidates hold it."""
    holders = Counter(term for found in held for term in found)
    return {term: math.log((len(held) + 1) / (count + 0.5)) for term, count in holders.items()}


def _squeezed(text: str) -> str:
    return _PUNCTUATION.sub("", words.unaccented(text.casefold()))


def _reciprocal(rank: int | None, k: int) -> float:
    return 0 if rank is None else (k + 1) / (k + rank)


def _unit(vector: Weighted) -> Weighted:
    length = math.hypot(*vector.values())
    return {term: value / length for term, value in vector.items()}


# These two use fsum, which gives the same result in any order: a set's order differs between processes.
def _dot(one: Weighted, other: Weighted) -> float:
    return math.fsum([one[term] * other[term] for term in one.keys() & other.keys()])


def _share(weights: Weighted, found: Iterable[str]) -> float:
    return math.fsum([weights[term] for term in weights.keys() & found]) / (sum(weights.values()) or 1)
