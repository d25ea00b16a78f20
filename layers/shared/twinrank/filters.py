"""What a filter means. `matches` is the definition, and every backend is tested against it."""

import json
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeGuard

from twinrank.errors import InvalidRequest

Scalar = str | int | float | bool

# S3 Vectors takes 100 constraints in 10,240 bytes; the rest is kept for excluding dead revisions.
MAX_CONSTRAINTS = 90
MAX_BYTES = 8192
MAX_NESTING = 8
MAX_NUMBER = 2**53  # past this, a service that holds numbers as doubles confuses neighbours

COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}


@dataclass(frozen=True, slots=True)
class OneOf:
    """The value, or an element of it, equals one of `values` (never empty) in type and value."""

    key: str
    values: tuple[Scalar, ...]
    negated: bool = False


@dataclass(frozen=True, slots=True)
class Compare:
    """The value, or an element of it, is a number on the right side of `bound`."""

    key: str
    operator: str
    bound: float


@dataclass(frozen=True, slots=True)
class Exists:
    key: str
    present: bool


@dataclass(frozen=True, slots=True)
class And:
    parts: tuple["Filter", ...]


@dataclass(frozen=True, slots=True)
class Or:
    parts: tuple["Filter", ...]


Filter = OneOf | Compare | Exists | And | Or

# `parse` folds these two away wherever they are nested, so they only ever stand alone.
EVERYTHING = And(())
NOTHING = Or(())


def matches(filter: Filter, fields: Mapping[str, Any]) -> bool:
    """Whether fields pass. A negation passes when the key is missing."""
    match filter:
        case And(parts):
            return all(matches(part, fields) for part in parts)
        case Or(parts):
            return any(matches(part, fields) for part in parts)
        case Exists(key, present):
            return (key in fields) == present
        case OneOf(key, values, negated):
            held = _elements(fields.get(key))
            found = any(a == b and isinstance(a, bool) == isinstance(b, bool) for a in held for b in values)
            return found != negated
        case Compare(key, name, bound):
            return any(is_number(v) and COMPARISONS[name](v, bound) for v in _elements(fields.get(key)))


def parse(raw: Mapping[str, Any] | None, field: str = "filter") -> Filter:
    """Check a filter written with S3 Vectors' operators. Messages never quote its values."""
    try:
        parsed = _object({} if raw is None else raw, MAX_NESTING)
        if constraints(parsed) > MAX_CONSTRAINTS:
            raise ValueError(f"has more than {MAX_CONSTRAINTS} constraints (each $in value is one)")
        if len(json.dumps(raw, ensure_ascii=False, separators=(",", ":")).encode()) > MAX_BYTES:
            raise ValueError(f"is over {MAX_BYTES} bytes")
    except UnicodeEncodeError:
        raise InvalidRequest(f"{field}: holds an unpaired surrogate") from None
    except ValueError as error:
        raise InvalidRequest(f"{field}: {error}") from None
    return parsed


def leaves(filter: Filter) -> Iterator[OneOf | Compare | Exists]:
    if isinstance(filter, And | Or):
        for part in filter.parts:
            yield from leaves(part)
    else:
        yield filter


def constraints(filter: Filter) -> int:
    """The size of a filter, as S3 Vectors counts it."""
    return sum(len(leaf.values) if isinstance(leaf, OneOf) else 1 for leaf in leaves(filter))


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _elements(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def join(kind: type[And] | type[Or], parts: list[Filter]) -> Filter:
    """Combine filters, folding away those that pass everything or nothing."""
    neutral, decisive = (EVERYTHING, NOTHING) if kind is And else (NOTHING, EVERYTHING)
    if decisive in parts:
        return decisive
    kept = tuple(part for part in parts if part != neutral)
    return kept[0] if len(kept) == 1 else kind(kept)


def _object(raw: object, room: int) -> Filter:
    if not isinstance(raw, Mapping):
        raise ValueError("must be an object")
    if room == 0:
        raise ValueError(f"is nested more than {MAX_NESTING} deep")
    parts: list[Filter] = []
    for key, value in raw.items():
        if key in ("$and", "$or"):
            if not isinstance(value, list) or not value or {} in value:
                raise ValueError(f"{key} takes a non-empty list of non-empty filters")
            parts.append(join(And if key == "$and" else Or, [_object(item, room - 1) for item in value]))
        elif key.startswith("$"):
            raise ValueError(f"unknown operator {key[:40]!r} here; use $and, $or or a metadata key")
        elif not key:
            raise ValueError("has an empty key")
        elif not isinstance(value, Mapping):
            parts.append(_condition(key, "$eq", value))
        elif not value:
            raise ValueError(f"{key[:80]!r} has no operator")
        else:
            parts.extend(_condition(key, name, operand) for name, operand in value.items())
    return join(And, parts)


def _condition(key: str, name: str, operand: Any) -> Filter:
    where = f"{name} on {key[:80]!r}"
    if name in ("$eq", "$ne"):
        return OneOf(key, (_scalar(operand, where),), negated=name == "$ne")
    if name in ("$in", "$nin"):
        if not isinstance(operand, list):
            raise ValueError(f"{where} takes a list")
        if not operand:
            return NOTHING if name == "$in" else EVERYTHING
        return OneOf(key, tuple(_scalar(item, where) for item in operand), negated=name == "$nin")
    if name in COMPARISONS:
        if not is_number(operand):
            raise ValueError(f"{where} takes a number (store dates as epoch seconds)")
        _scalar(operand, where)
        return Compare(key, name, operand)
    if name == "$exists":
        if not isinstance(operand, bool):
            raise ValueError(f"{where} takes true or false")
        return Exists(key, operand)
    raise ValueError(
        f"unknown operator {name[:40]!r} on {key[:80]!r}; use $eq $ne $gt $gte $lt $lte $in $nin or $exists"
    )


def _scalar(value: object, where: str) -> Scalar:
    if not isinstance(value, Scalar):
        raise ValueError(f"{where} takes strings, numbers or booleans")
    if is_number(value) and not abs(value) <= MAX_NUMBER:
        raise ValueError(f"{where} takes finite numbers up to 2^53")
    return value
