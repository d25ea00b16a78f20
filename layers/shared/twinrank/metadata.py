"""The one rule for metadata, applied before any store sees it, so that all of them hold the same.

Its shapes are those of S3 Vectors, the strictest store: a string, a number, a boolean, or a
non-empty list of strings or of numbers. The limits leave room there for our own keys and the text.
"""

import json
import math
from collections.abc import Iterator, Mapping
from datetime import UTC, date, datetime, time

from twinrank.errors import InvalidRequest
from twinrank.filters import MAX_NUMBER, Scalar, is_number
from twinrank.models import Metadata

MAX_KEYS = 40
MAX_KEY_BYTES = 128
MAX_VALUE_BYTES = 2000
MAX_BYTES = 16 * 1024
MAX_NESTING = 8
RESERVED = "_twinrank"


def clean(raw: object) -> Metadata:
    """Flatten, drop and convert, or raise `InvalidRequest` naming the key. A second pass changes nothing.

    Nested keys are joined by dots, through lists too. Null, NaN and empty containers are dropped.
    A mixed or boolean list becomes a list of strings, a typed date becomes epoch seconds, and a
    whole number that a double cannot hold becomes a string. Strings are never reinterpreted or cut.
    """
    if raw is None:
        return {}
    if not isinstance(raw, Mapping):
        raise InvalidRequest("metadata must be an object")
    found: dict[str, list[Scalar]] = {}
    lists: set[str] = set()
    for count, (key, value, listed) in enumerate(_leaves("", raw, False, MAX_NESTING)):
        if count > MAX_BYTES:  # YAML's aliases can make a few lines stand for billions of values
            raise InvalidRequest(f"metadata is over {MAX_BYTES} bytes, at {key[:80]!r}")
        if (scalar := _scalar(key, value)) is None:
            continue
        if listed or key in found:
            lists.add(key)
        found.setdefault(key, []).append(scalar)
    cleaned: Metadata = {
        _key(key): _uniform(values) if key in lists else values[0] for key, values in found.items()
    }
    if len(cleaned) > MAX_KEYS:
        raise InvalidRequest(f"metadata has {len(cleaned)} keys, and the limit is {MAX_KEYS}")
    if (total := _size(cleaned)) > MAX_BYTES:
        largest = max(cleaned, key=lambda key: _size(cleaned[key]))
        raise InvalidRequest(f"metadata is {total} bytes, over {MAX_BYTES}; its largest key is {largest!r}")
    return cleaned


def bounded(name: str, text: str, limit: int = MAX_VALUE_BYTES) -> str:
    """The text, if it is valid Unicode within a limit in UTF-8 bytes."""
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise InvalidRequest(f"{name} holds an unpaired surrogate, which is not valid Unicode") from None
    if size > limit:
        raise InvalidRequest(f"{name} is {size} bytes in UTF-8, and the limit is {limit}")
    return text


def _leaves(key: str, value: object, listed: bool, room: int) -> Iterator[tuple[str, object, bool]]:
    if not isinstance(value, Mapping | list | tuple):
        yield key, value, listed
    elif not value:
        yield key, None, listed
    elif room == 0:
        raise InvalidRequest(f"metadata {key[:80]!r} is nested more than {MAX_NESTING} deep")
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield from _leaves(f"{key}.{name}" if key else str(name), item, listed, room - 1)
    else:
        for item in value:
            yield from _leaves(key, item, True, room - 1)


def _scalar(key: str, value: object) -> Scalar | None:
    name = f"metadata {key[:80]!r}"
    match value:
        case None | bool():
            return value
        case str():
            return bounded(name, value)
        case int():
            return value if abs(value) <= MAX_NUMBER else bounded(name, str(value))
        case float() if math.isinf(value):
            raise InvalidRequest(f"{name} is infinite")
        case float():
            return None if math.isnan(value) else value
        case datetime():
            return int(value.replace(tzinfo=value.tzinfo or UTC).timestamp())
        case date():
            return int(datetime.combine(value, time(), UTC).timestamp())
    raise InvalidRequest(f"{name} is a {type(value).__name__}; use text, a number, a boolean or a list")


def _uniform(values: list[Scalar]) -> list[str] | list[float]:
    numbers = [value for value in values if is_number(value)]
    if len(numbers) == len(values):
        return numbers
    return [value if isinstance(value, str) else json.dumps(value) for value in values]


def _key(key: str) -> str:
    if not key.strip():
        raise InvalidRequest("metadata has a blank key")
    if key.startswith(("$", RESERVED)):
        raise InvalidRequest(f"metadata key {key[:80]!r} is reserved: none may start with $ or {RESERVED}")
    return bounded(f"metadata key {key[:80]!r}", key, MAX_KEY_BYTES)


def _size(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode())
