"""Judged queries, and the CSV of them that a person types, the inspector saves and `review` exports."""

import csv
import gzip
import io
import re
import threading
import unicodedata
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from twinrank import contract, kinds
from twinrank.errors import InvalidRequest

COLUMNS = ("query", "document_id", "relevance", "kind")
MAX_RELEVANCE = 100

_COLUMN_NAMES = {"document": "document_id", "documentid": "document_id", "doc_id": "document_id"}
_RELEVANCE_NAMES = ("relevance", "relevant", "rel", "grade", "rating", "score", "judgment")
_KIND_NAMES = {
    "acronym heavy": "acronym",
    "natural language question": "question",
    "product name": "product",
    "code like": "code",
    "code like string": "code",
    "different wording": "paraphrase",
}
_ANSWERS = {"": 1, "yes": 1, "true": 1, "no": 0, "false": 0}
_GRADE = re.compile(r"-?\d([.,]0+)?|yes|no|y|n|true|false")
# A spreadsheet runs a cell that starts like this. Apostrophes count, so that guarding can be undone.
_FORMULA = re.compile(r"'*\s*[=+\-@＝＋－＠]")
_saving = threading.Lock()


@dataclass(frozen=True, slots=True)
class JudgedQuery:
    """`relevance` grades document or chunk ids; 0 is not relevant. `label` is the file's kind, if any."""

    id: str
    text: str
    relevance: dict[str, int]
    label: str = ""

    @property
    def kind(self) -> str:
        return self.label or kinds.classify(self.text)

    @property
    def relevant(self) -> list[str]:
        return [id for id, grade in self.relevance.items() if grade > 0]


@contextmanager
def at_line(path: Path, line: int) -> Iterator[None]:
    """Turn a `ValueError` into an error that names the file and the line."""
    try:
        yield
    except ValueError as error:
        raise InvalidRequest(f"{path}, line {line}: {error}") from None


def read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
        return (gzip.decompress(data) if path.suffix == ".gz" else data).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidRequest(f"{path}, line {line}: not UTF-8 text; save the file as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InvalidRequest(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def query_text(text: str) -> str:
    """The text, if search would accept it."""
    try:
        return contract.parse(contract.SearchRequest, {"query": text.strip()}).query
    except InvalidRequest as error:
        raise ValueError(str(error) if text.strip() else "the query is empty") from None


def kind_label(text: str) -> str:
    label = " ".join(re.split(r"[\s_-]+", unicodedata.normalize("NFKC", text).strip().lower()))
    return _KIND_NAMES.get(label, label)


def judge(relevance: dict[str, int], id: str, grade: str) -> None:
    """Record one judgment. Negative grades, which TREC gives to junk, mean not relevant."""
    if grade.lower() in _ANSWERS:
        value = _ANSWERS[grade.lower()]
    elif (whole := re.fullmatch(r"([+-]?\d+)(?:[.,]0{1,2})?", grade)) and int(whole[1]) <= MAX_RELEVANCE:
        value = max(0, int(whole[1]))
    else:
        raise ValueError(f"relevance must be a whole number up to {MAX_RELEVANCE}, not {grade[:60]!r}")
    if relevance.setdefault(id, value) != value:
        raise ValueError(f"{id!r} is judged {value} here and {relevance[id]} above, for the same query")


def _column(name: str) -> str:
    name = "_".join(re.split(r"[\s_-]+", name.strip().lower()))
    return _COLUMN_NAMES.get(name, name)


def _unguarded(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def same_query(text: str) -> str:
    """The form under which a query's rows are gathered."""
    return " ".join(unicodedata.normalize("NFC", text).split())


class _Header(NamedTuple):
    """How a file starts. Titles and comments may stand `above` its names."""

    above: Sequence[str] = ()
    delimiter: str = ","
    columns: Sequence[str] = COLUMNS


_NEW = _Header()


def _header(path: Path, lines: Sequence[str]) -> _Header:
    for place, line in enumerate(lines[:20]):
        for delimiter in ",;\t|":
            names = next(csv.reader([line[:2000]], delimiter=delimiter, skipinitialspace=True), [])
            columns = [_column(name) or f"column_{number}" for number, name in enumerate(names, start=1)]
            if "query" in columns and "document_id" in columns:
                if twice := [name for name in COLUMNS if columns.count(name) > 1]:
                    raise InvalidRequest(f"{path}, line {place + 1}: two columns are named {twice[0]}")
                if graded := next((name for name in _RELEVANCE_NAMES if name in columns), None):
                    columns[columns.index(graded)] = "relevance"
                return _Header(lines[:place], delimiter, columns)
    raise InvalidRequest(f"{path}, line 1: no header; it needs the columns query and document_id")


def _table(path: Path) -> tuple[_Header, dict[int, dict[str, str]]]:
    """The header, and each row that is not blank, by the line where it starts."""
    lines = io.StringIO(read_text(path), newline="").readlines()
    header = _header(path, lines)
    rows = dict(_rows(path, lines, header))
    if "relevance" not in header.columns:
        # Every row would count as relevant, so grades under a name of the user's own must not be ignored.
        for name in header.columns:
            cells = {row.get(name, "").lower() for row in rows.values()} - {""}
            if (
                name not in COLUMNS
                and not name.endswith("id")
                and cells
                and all(map(_GRADE.fullmatch, cells))
            ):
                raise InvalidRequest(
                    f"{path}, line {len(header.above) + 1}: the column {name!r} seems to hold grades;"
                    " name it relevance, or add an empty column of that name"
                )
    return header, rows


def _rows(path: Path, lines: Sequence[str], header: _Header) -> Iterator[tuple[int, dict[str, str]]]:
    start, delimiter, columns = len(header.above) + 1, header.delimiter, header.columns
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        line = start + reader.line_num + 1
        with at_line(path, line):
            try:
                cells = [_unguarded(cell) for cell in next(reader)]
            except StopIteration:
                return
            except csv.Error as error:
                raise ValueError(
                    f"a quote is out of place ({error}); put quotes round a whole cell, and double any inside"
                ) from None
            if any(cells[len(columns) :]):
                raise ValueError(
                    f"{len(cells)} cells under {len(columns)} columns; quote a cell that holds {delimiter!r}"
                )
        row = dict.fromkeys(COLUMNS, "") | dict(zip(columns, cells, strict=False))
        repeats_header = all(_column(row[name]) == name for name in COLUMNS[:2])
        if any(cells) and not repeats_header:
            yield line, row


def read(path: Path) -> list[JudgedQuery]:
    """The queries of a CSV. A row without a document is a query that nobody has judged yet."""
    graded: dict[str, dict[str, int]] = {}
    labels: dict[str, str] = {}
    for line, row in _table(path)[1].items():
        with at_line(path, line):
            text = same_query(query_text(row["query"]))
            relevance = graded.setdefault(text, {})
            if row["document_id"]:
                judge(relevance, row["document_id"], row["relevance"])
            elif row["relevance"]:
                raise ValueError("a relevance is given, but no document_id")
            if (label := kind_label(row["kind"])) and labels.setdefault(text, label) != label:
                raise ValueError(f"this query's kind is {label!r} here and {labels[text]!r} above")
    return [
        JudgedQuery(f"q{number}", text, relevance, labels.get(text, ""))
        for number, (text, relevance) in enumerate(graded.items(), start=1)
    ]


def write(path: Path, rows: Iterable[dict[str, str]], header: _Header = _NEW) -> None:
    """Replace the file in one step. No cell can run as a formula, and `read` gives each back."""
    rows = list(rows)
    columns = list(dict.fromkeys([*header.columns, *COLUMNS, *(name for row in rows for name in row)]))
    table = [columns, *([row.get(name, "").strip() for name in columns] for row in rows)]
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.part")
    # Excel needs the byte order mark to read UTF-8. Scripts trip on it, so plain ASCII goes without.
    encoding = "utf-8" if all(map(str.isascii, chain(header.above, *table))) else "utf-8-sig"
    with draft.open("w", encoding=encoding, errors="replace", newline="") as file:
        file.writelines(header.above)
        csv.writer(file, delimiter=header.delimiter, quoting=csv.QUOTE_ALL).writerows(
            [f"'{cell}" if _FORMULA.match(cell) else cell for cell in cells] for cells in table
        )
    draft.replace(path)


def _existing(path: Path) -> tuple[_Header, list[dict[str, str]]]:
    header, rows = _table(path) if path.exists() and path.stat().st_size else (_NEW, {})
    return header, list(rows.values())


def save(path: Path, query: str, document_id: str, relevance: int | None) -> None:
    """Add or change one judgment, or remove it for None. The rest of the file is kept."""
    with _saving:
        (header, rows), query = _existing(path), same_query(query)
        own = [row for row in rows if same_query(row["query"]) == query]
        same = [row for row in own if row["document_id"] == document_id.strip()]
        if relevance is None:
            rows = [row for row in rows if row not in same]
        elif found := same or [row for row in own if not row["document_id"]][:1]:
            for row in found:
                row.update(document_id=document_id, relevance=str(relevance))
        else:
            rows.append({"query": query, "document_id": document_id, "relevance": str(relevance)})
        write(path, rows, header)


def add_queries(path: Path, new: Iterable[dict[str, str]]) -> int:
    """Append the rows whose query the file lacks, so that no judgment is lost. Returns how many."""
    with _saving:
        header, rows = _existing(path)
        known = {same_query(row["query"]) for row in rows}
        added = {text: row for row in new if (text := same_query(row["query"])) not in known}
        write(path, [*rows, *added.values()], header)
        return len(added)
