"""S3 Vectors' rules for metadata and filters, written from its guide and not from twinrank's own."""

import json
import operator
from collections.abc import Callable, Collection
from typing import Any

from standins.server import Refusal, require

Test = Callable[[dict[str, Any]], bool]
_LIMITS = {"ENHANCED": (100 * 1024, 40 * 1024), "CLASSIC": (40 * 1024, 2048)}  # all, and filterable
_RANGES = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_KINDS = {str: "string", bool: "boolean", int: "number", float: "number"}


def size(value: Any) -> int:
    try:
        return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode())
    except UnicodeEncodeError:
        raise Refusal("Unpaired surrogate") from None


def check_metadata(metadata: Any, non_filterable: Collection[str], mode: str) -> None:
    require(
        isinstance(metadata, dict) and len(metadata) <= 50, "Metadata must be an object of 50 keys at most"
    )
    filterable = {key: value for key, value in metadata.items() if key not in non_filterable}
    for key, value in metadata.items():
        kinds = {_KINDS.get(type(item)) for item in _items(value)}
        allowed = (
            ({"string"}, {"number"}) if isinstance(value, list) else ({"string"}, {"number"}, {"boolean"})
        )
        require(kinds in allowed, f"Metadata values must be strings, numbers, booleans or arrays: {key}")
    total, searchable = _LIMITS[mode]
    require(size(metadata) + 5 <= total, f"Metadata must have at most {total} bytes")
    require(size(filterable) + 5 <= searchable, f"Filterable metadata must have at most {searchable} bytes")
    strings = (item for value in filterable.values() for item in _items(value) if isinstance(item, str))
    require(all(len(text.encode()) <= 2048 for text in strings), "A filterable string is over 2048 bytes")


def compile_filter(filter: Any, non_filterable: Collection[str]) -> Test:
    constraints = 0

    def node(raw: Any) -> Test:
        nonlocal constraints
        require(isinstance(raw, dict) and len(raw) == 1, "Invalid filter")
        ((key, operand),) = raw.items()
        if key in ("$and", "$or"):
            require(isinstance(operand, list) and operand, "Invalid filter")
            parts, combine = [node(item) for item in operand], all if key == "$and" else any
            return lambda metadata: combine(part(metadata) for part in parts)
        require(not key.startswith("$") and operand != {}, "Invalid filter")
        require(key not in non_filterable, "Invalid use of non-filterable metadata in filter")
        conditions = operand if isinstance(operand, dict) else {"$eq": operand}
        constraints += sum(len(_items(argument)) for argument in conditions.values())
        tests = [_condition(name, argument) for name, argument in conditions.items()]
        return lambda metadata: all(test(_items(metadata.get(key, []))) for test in tests)

    require(size(filter) <= 10_240, "Filter must have at most 10240 bytes")
    test = node(filter)
    require(constraints <= 100, "Filter must have at most 100 constraints")
    return test


def _condition(name: str, argument: Any) -> Callable[[list[Any]], bool]:
    """A test of the items under a key, of which there are none if the key is missing."""
    if name in ("$eq", "$ne", "$in", "$nin"):
        require(isinstance(argument, list) == (name in ("$in", "$nin")), "Invalid filter")
        require(argument != [] and all(type(item) in _KINDS for item in _items(argument)), "Invalid filter")
        wanted = {(_KINDS[type(item)], item) for item in _items(argument)}
        negated = name in ("$ne", "$nin")
        return lambda held: wanted.isdisjoint((_KINDS[type(item)], item) for item in held) == negated
    if name in _RANGES and type(argument) in (int, float):
        return lambda held: any(type(item) in (int, float) and _RANGES[name](item, argument) for item in held)
    if name == "$exists" and isinstance(argument, bool):
        return lambda held: bool(held) == argument
    if name == "$startsWith" and isinstance(argument, str):
        return lambda held: any(isinstance(item, str) and item.startswith(argument) for item in held)
    raise Refusal("Invalid filter")


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
