"""What a row means: a line of JSONL, an item of a JSON list, a CSV record or a document in a payload."""

from collections.abc import Mapping
from typing import Any

from twinrank.errors import InvalidRequest
from twinrank.filters import is_number
from twinrank.metadata import bounded, clean
from twinrank.models import Document, Json, Metadata

MAX_ID_BYTES = 1024
MAX_TEXT_BYTES = 32 * 2**20
FIELDS = ("id", "_id", "text", "title", "source", "metadata")


def document(row: object, source: str = "", inherited: Metadata | None = None) -> Document:
    """Check a row, or raise `InvalidRequest` naming the field.

    Fields other than ours are metadata. They win over `inherited`, and `metadata` wins over both.
    """
    ours, others = _parts(row)
    identifier = _identifier(ours)
    if ours.get("text") is None and not ("text" in ours and ours.get("title")):
        raise InvalidRequest(f'"text" is missing from document {identifier!r}')
    return Document(
        id=identifier,
        text=_string(ours, "text", MAX_TEXT_BYTES).replace("\r\n", "\n"),
        title=_string(ours, "title"),
        source=_string(ours, "source") or source,
        metadata=clean({**(inherited or {}), **clean(others), **clean(ours.get("metadata"))}),
    )


def document_id(row: object) -> str | None:
    """The id of a row that may be faulty in other ways, so that its stored version can be kept."""
    try:
        return _identifier(_parts(row)[0])
    except InvalidRequest:
        return None


def row(document: Document) -> Json:
    """The row that `document` reads back as the same document."""
    return {name: getattr(document, name) for name in FIELDS if name != "_id"}


def field(key: object) -> str | None:
    """Which of our fields a key names, in any letter case."""
    name = str(key).strip().lower()
    return name if name in FIELDS else None


def _parts(row: object) -> tuple[Json, Json]:
    if not isinstance(row, Mapping):
        raise InvalidRequest('a row must be an object, like {"id": "a", "text": "..."}')
    ours: Json = {}
    others: Json = {}
    for key, value in row.items():
        if (name := field(key)) and name not in ours:
            ours[name] = value
        else:
            others[key] = value
    if ours.get("id") is None:
        ours["id"] = ours.get("_id")
    elif "_id" in ours:
        others["_id"] = ours["_id"]
    return ours, others


def _identifier(fields: Json) -> str:
    if not (identifier := _string(fields, "id", MAX_ID_BYTES).strip()):
        raise InvalidRequest('"id" (or "_id") is missing or blank')
    return identifier


def _string(fields: Mapping[str, Any], name: str, *limit: int) -> str:
    value = fields.get(name)
    if is_number(value):
        # A data frame writes NaN for a gap, and 7.0 for 7 in any column that has one.
        value = None if value != value else str(value).removesuffix(".0")
    if not isinstance(value, str | None):
        raise InvalidRequest(f'"{name}" must be a string')
    return bounded(f'"{name}"', value or "", *limit)
