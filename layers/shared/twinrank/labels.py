"""Chunks and filters in a form that any index handles exactly.

Search engines guess the types of JSON values, drop long strings and round the bounds of ranges.
So a chunk's fields become labels, each a pair of 64-bit integers, and a `Scope` becomes a test of
those labels that agrees with `filters.matches`. A store supplies the five steps of `Sets`.
"""

import hashlib
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol, TypeVar

from pydantic_core import from_json, to_json

from twinrank.filters import EVERYTHING, And, Compare, Exists, Filter, OneOf, Or, Scalar, is_number
from twinrank.models import Chunk, Metadata, Scope

T = TypeVar("T")

_SIGN = 1 << 63
_LARGEST = (1 << 64) - 1


class Label(NamedTuple):
    name: int
    value: int

    def token(self) -> str:
        """The label as text, which sorts as the pair does."""
        return f"{self.name:016x}{self.value:016x}"


class Sets(Protocol[T]):
    """Sets of chunks, as one store writes them. No sequence is ever empty."""

    def labelled(self, labels: Sequence[Label]) -> T:
        """Those with any of these among their `labels_of`. All have the same name."""

    def between(self, low: Label, high: Label) -> T:
        """Those with one of their `numbers_of` in this closed range. Both have the same name."""

    def all_of(self, parts: Sequence[T]) -> T: ...

    def any_of(self, parts: Sequence[T]) -> T: ...

    def without(self, part: T) -> T: ...


def labels_of(chunk: Chunk) -> list[Label]:
    """What equality, existence and pins look for."""
    found = [_document(chunk.document_id), _revision(chunk.document_id, chunk.revision)]
    fields = chunk.filterable()
    return [*found, *map(_present, fields), *(_equal(key, value) for key, value in _values(fields))]


def numbers_of(chunk: Chunk) -> list[Label]:
    """What comparisons look for."""
    return [_number(key, value) for key, value in _values(chunk.metadata) if is_number(value)]


def select(scope: Scope, sets: Sets[T]) -> T | None:
    """The chunks in scope, or None if that is all of them."""
    parts = [] if scope.filter == EVERYTHING else [_passing(scope.filter, sets)]
    if scope.pins:
        free = sets.without(sets.labelled([_document(name) for name in scope.pins]))
        allowed = [_revision(name, revision) for name, revision in scope.pins.items() if revision is not None]
        parts.append(sets.any_of([free, sets.labelled(allowed)]) if allowed else free)
    return sets.all_of(parts) if parts else None


def tiebreak(chunk: Chunk) -> int:
    """Orders equal BM25 scores, lowest first: alike in both engines, and unmoved by merges."""
    return digest(chunk.id) >> 16


def pack(chunk: Chunk) -> bytes:
    """One line of JSON, which a store keeps without looking inside."""
    return to_json(tuple(chunk))


def unpack(packed: list[bytes]) -> list[Chunk]:
    """Raises `ValueError` if one is damaged. One parse of them all is quicker than one each."""
    return list(map(Chunk._make, from_json(b"[%b]" % b",".join(packed), cache_strings="keys")))


def digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def _passing(filter: Filter, sets: Sets[T]) -> T:
    match filter:
        case And(parts):
            return sets.all_of([_passing(part, sets) for part in parts])
        case Or(parts):
            return sets.any_of([_passing(part, sets) for part in parts])
        case Exists(key, present):
            found = sets.labelled([_present(key)])
            return found if present else sets.without(found)
        case OneOf(key, values, negated):
            found = sets.labelled([_equal(key, value) for value in values])
            return sets.without(found) if negated else found
        case Compare(key, operator, bound):
            name, at = _number(key, bound)
            low, high = {
                "$gt": (at + 1, _LARGEST),
                "$gte": (at, _LARGEST),
                "$lt": (0, at - 1),
                "$lte": (0, at),
            }[operator]
            return sets.between(Label(name, low), Label(name, high))


def _values(fields: Metadata) -> Iterator[tuple[str, Scalar]]:
    for key, held in fields.items():
        for value in held if isinstance(held, list) else [held]:
            yield key, value


def _document(document_id: str) -> Label:
    return Label(1, digest(document_id))


def _revision(document_id: str, revision: str) -> Label:
    return Label(2, digest(f"{revision}\0{document_id}"))


def _present(key: str) -> Label:
    return Label(3, digest(key))


def _equal(key: str, value: Scalar) -> Label:
    # 5 and 5.0 are one value; 1, True and "1" are three.
    kind, plain = ("number", _ordered(value)) if is_number(value) else (type(value).__name__, value)
    return Label(digest(f"={key}"), digest(f"{kind} {plain}"))


def _number(key: str, value: float) -> Label:
    return Label(digest(f"<{key}"), _ordered(value))


def _ordered(number: float) -> int:
    """A double's bits, arranged to sort as the doubles do. Adding zero turns -0.0 into 0.0."""
    bits = int.from_bytes(struct.pack(">d", number + 0.0))
    return bits ^ (_LARGEST if bits & _SIGN else _SIGN)
