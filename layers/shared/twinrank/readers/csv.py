"""CSV and TSV, as spreadsheets save them. Each record is a document."""

import csv
import re
from collections.abc import Callable, Iterator
from itertools import islice, zip_longest
from statistics import multimode
from typing import IO, Any, NamedTuple

from twinrank.models import Json
from twinrank.readers import rows
from twinrank.readers.records import MAX_LINE, Row, described, lines, parse
from twinrank.readers.text import Unreadable, checked

csv.field_size_limit(MAX_LINE)
_HEAD = 30  # records in which to look for the header
_GAPS = (
    "",
    "n/a",
    "na",
    "null",
    "nan",
    "none",
    "-",
    "#n/a",
    "#div/0!",
    "#value!",
    "#ref!",
    "#num!",
    "#name?",
)


class Kind(NamedTuple):
    """A type that a column has if all its cells match. A leading zero marks a code, which stays text."""

    pattern: str
    read: Callable[[str], Any]


def _number(grouping: str, decimal: str) -> Kind:
    def read(cell: str) -> float:
        plain = re.sub(grouping, "", cell).replace(decimal, ".")
        return int(plain) if plain.lstrip("-").isdecimal() else float(plain)

    whole = f"0|[1-9][0-9]{{0,14}}|[1-9][0-9]{{0,2}}({grouping}[0-9]{{3}}){{1,4}}"
    return Kind(f"-?({whole})([{decimal}][0-9]+)?(e[-+][0-9]{{1,2}})?", read)


_BOOLEAN = Kind("true|false", lambda cell: cell == "true")
_POINT, _COMMA = _number("[, \xa0\u202f]", "."), _number("[. \xa0\u202f]", ",")


def read(file: IO[bytes]) -> Iterator[Row | Unreadable]:
    delimiter, skip, header = _header(file)
    # A first column with no name is a data frame's row numbers.
    names = [name or (f"column {n}" if n > 1 else "") for n, name in enumerate(header, 1)]

    def body() -> Iterator[tuple[int, list[str] | Unreadable]]:
        # A header comes again where exports were joined.
        return (item for item in islice(_records(file, delimiter), skip, None) if item[1] != header)

    # Spreadsheets choose semicolons where the comma is the decimal sign. That settles a column of 1.500.
    numbers = [_COMMA, _POINT] if delimiter == ";" else [_POINT, _COMMA]
    kinds = _column_kinds(names, body(), [_BOOLEAN, *numbers])
    has_text = "text" in map(rows.field, header)
    for number, (line, cells) in enumerate(body(), 1):
        try:
            if isinstance(cells, Unreadable):
                raise cells
            checked("".join(cells), line)
            if len(cells) > len(header):
                counts = f"{len(cells)} cells and the header has {len(header)}"
                raise Unreadable(f"the row has {counts}; quote any cell that holds {delimiter!r}", line)
            record = {name: cell for name, cell in zip_longest(names, cells, fillvalue="") if name}
            typed = _typed(record, kinds, line)
            yield Row(typed, line, number) if has_text else described(record, number, typed, line)
        except Unreadable as error:
            yield error


def _records(file: IO[bytes], delimiter: str) -> Iterator[tuple[int, list[str] | Unreadable]]:
    """Each record that is not blank, with the line on which it starts, and without empty cells at its end."""
    ended = False

    def feed() -> Iterator[str]:
        nonlocal ended
        yield from lines(file)
        ended = True

    reader = csv.reader(feed(), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            while cells and not cells[-1]:
                cells.pop()
            if ended:  # only an open quote makes the reader look past the last line
                yield line, Unreadable("a quote is never closed, so the rest of the file was not read", line)
            elif cells:
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        yield line, Unreadable(f"not valid CSV, so the rest of the file was not read: {error}", line)


def _header(file: IO[bytes]) -> tuple[str, int, list[str]]:
    """The delimiter that most rows agree on, how many records lead up to the data, and the column names."""
    choices = []
    for delimiter in ",;\t|":
        head = list(islice(_records(file, delimiter), _HEAD))
        if table := [cells for _, cells in head if isinstance(cells, list)]:
            at = _header_position(table)
            agreeing = sum(len(cells) == len(table[at]) > 1 for cells in table)
            fit = (any(map(rows.field, table[at])), agreeing, len(table[at]))
            choices.append((fit, delimiter, at, head[at][0], table[at]))
    if not choices:
        return ",", 0, []
    _, delimiter, at, line, header = max(choices, key=lambda choice: choice[0])
    checked("".join(header), line)
    if len(set(filter(None, header))) < len(list(filter(None, header))):
        raise Unreadable("two columns have the same name, or the header row is missing", line)
    return delimiter, at + 1, header


def _header_position(table: list[list[str]]) -> int:
    """Titles, notes and Excel's `sep=` line may come first, and are narrower than the table."""
    for position, cells in enumerate(table):
        named = set(map(rows.field, cells))
        if "text" in named and (position == 0 or len(named - {None}) > 1):
            return position
    usual = max(multimode(map(len, table)))
    wide = [position for position, cells in enumerate(table) if len(cells) >= usual]
    # Headings over groups of columns leave gaps, and the names come directly below them.
    first, second = table[wide[0]], table[wide[:2][-1]]
    return wide[1] if 2 * first[1:].count("") >= len(first) and all(second) else wide[0]


def _column_kinds(
    header: list[str], body: Iterator[tuple[int, list[str] | Unreadable]], kinds: list[Kind]
) -> dict[str, Kind]:
    """Whole columns are typed, as a filter finds only values of its own type."""
    fitting = {name: kinds for name in header if not rows.field(name)}
    for _, cells in body:
        if isinstance(cells, list) and len(cells) <= len(header):
            for name, cell in zip(header, cells, strict=False):
                if fitting.get(name) and (cell := cell.lower()) not in _GAPS:
                    fitting[name] = [kind for kind in fitting[name] if re.fullmatch(kind.pattern, cell)]
    return {name: left[0] for name, left in fitting.items() if 0 < len(left) < len(kinds)}


def _typed(record: dict[str, str], kinds: dict[str, Kind], line: int) -> Json:
    typed: Json = {}
    for name, cell in record.items():
        if name in kinds:
            typed[name] = None if cell.lower() in _GAPS else kinds[name].read(cell.lower())
        else:
            typed[name] = parse(cell, line) if cell and rows.field(name) == "metadata" else cell or None
    return typed
