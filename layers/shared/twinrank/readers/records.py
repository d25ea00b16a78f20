"""JSONL and JSON: files of rows."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from twinrank.models import Json
from twinrank.readers import rows
from twinrank.readers.text import Page, Unreadable, checked, decoded, whole

MAX_LINE = 2 * rows.MAX_TEXT_BYTES  # escapes make a line longer than its text
MAX_FACET = 200  # characters; a longer value in a record without "text" is prose, and not for filters
_SERIAL = re.compile("0|[1-9][0-9]*")


class Row(NamedTuple):
    """`number` names a record of a list or table within its file, if it has no id."""

    fields: object
    line: int | None = None
    number: int | None = None


def lines(file: IO[bytes]) -> Iterator[str]:
    with decoded(file) as stream:
        for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE + 1), ""), 1):
            if len(line) > MAX_LINE:
                raise Unreadable(f"the line is over {MAX_LINE} characters", number)
            yield line


def jsonl(file: IO[bytes]) -> Iterator[Row | Unreadable]:
    first = True
    for number, line in enumerate(lines(file), 1):
        if not (line := line.strip().lstrip("\ufeff")):  # `cat` leaves the marks of later files inside
            continue
        if first and (
            line == "{" or (line.startswith("[") and not line.endswith("]")) or line.startswith("[{")
        ):
            raise Unreadable("JSONL has one object on each line; name a file of plain JSON .json", number)
        first = False
        try:
            yield Row(parse(checked(line, number), number), number)
        except Unreadable as error:
            yield error


def json_file(file: IO[bytes]) -> Iterator[Row | Page | Unreadable]:
    """Rows, if the file holds one, a list of them or such a list under one key. Other JSON is text."""
    if not (text := whole(file)).strip():
        return
    try:
        value = parse(text)
    except Unreadable:
        if not text.lstrip().partition("\n")[0].rstrip().endswith("}"):
            raise
        yield from jsonl(file)  # as data-frame libraries write it under this name
        return
    if isinstance(value, dict) and _is_row(value):
        yield Row(value, number=1)
    elif records := _records(value):
        texts = any(map(_is_row, records))
        for number, record in enumerate(records, 1):
            if texts or not isinstance(record, dict):
                yield Row(record, number=number)
            else:
                yield described(record, number)
    elif value:
        yield Page(json.dumps(value, ensure_ascii=False, indent=2))


def parse(text: str, line: int = 1) -> Any:
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        raise Unreadable(
            f"not valid JSON: {error.msg} (column {error.colno})", line + error.lineno - 1
        ) from None
    except (ValueError, RecursionError):
        raise Unreadable("the JSON is nested too deep, or has a number that is too long", line) from None


def described(record: Json, number: int, typed: Json | None = None, line: int | None = None) -> Row:
    """A row for a record with no "text": its fields are the text, and the short ones are metadata too."""
    shown = {
        key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for key, value in record.items()
        if value not in (None, "") and rows.field(key) in (None, "id")
    }
    kept = {key: value for key, value in (typed or record).items() if len(shown.get(key, "")) <= MAX_FACET}
    fields = {**kept, "text": "\n".join(f"{key}: {value}" for key, value in shown.items())}
    # Every table of a database counts its ids from 1, so such an id holds only within its file.
    serials = [key for key in kept if rows.field(key) == "id" and _SERIAL.fullmatch(shown.get(key, ""))]
    return Row(fields, line, int(fields.pop(serials[0])) if serials else number)


def _is_row(value: object) -> bool:
    return isinstance(value, dict) and "text" in map(rows.field, value)


def _records(value: object) -> list[Any]:
    if isinstance(value, list):
        return value if any(isinstance(item, dict) for item in value) else []
    held = [item for item in value.values() if isinstance(item, list)] if isinstance(value, dict) else []
    return held[0] if len(held) == 1 and held[0] and all(map(_is_row, held[0])) else []
