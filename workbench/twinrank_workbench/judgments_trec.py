"""Judged queries in the field's own formats: BEIR's queries and qrels, and TREC topics and qrels."""

import csv
import html
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from twinrank.errors import InvalidRequest
from twinrank_workbench.judgments import JudgedQuery, at_line, judge, kind_label, query_text, read_text
from twinrank_workbench.terminal import say

Topic = tuple[int, str, str, str]  # line, id, text, kind

_TOPIC_START = re.compile(r"<(?:top|topic)(?=[\s>])", re.IGNORECASE)
_TOPIC_ID = re.compile(r"""(?:<num>\s*(?:Number:)?\s*|\bnumber\s*=\s*["'])([^\s<"']+)""", re.IGNORECASE)
_TOPIC_TEXT = re.compile(
    r"<(?:title|query)>\s*(?:Topic:)?(.*?)(?:</?\w+[^<>]*>|\Z)", re.IGNORECASE | re.DOTALL
)
_QRELS_COLUMNS = (r"q(uery)?[-_ ]?id", r"(corpus|doc|document)[-_ ]?id", r"score|relevance")


def _lines(text: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(re.split(r"\r\n|\r|\n", text), start=1):
        if line.strip():
            yield number, line.strip()


def _tagged_topics(path: Path, text: str) -> Iterator[Topic]:
    """TREC's SGML leaves its tags open, so no XML parser reads it. The later XML form fits too."""
    before, *blocks = _TOPIC_START.split(text)
    line = before.count("\n") + 1
    for block in blocks:
        id, title = _TOPIC_ID.search(block), _TOPIC_TEXT.search(block)
        if not (id and title):
            raise InvalidRequest(f"{path}, line {line}: this topic has no {'<title>' if id else '<num>'}")
        # Early topics are numbered 051 where their qrels say 51.
        number = id[1].lstrip("0") or "0" if id[1].isdecimal() else id[1]
        yield line, number, " ".join(html.unescape(title[1]).split()), ""
        line += block.count("\n")


def _json_topic(line: str) -> tuple[str, str, str]:
    try:
        row = json.loads(line)
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"not JSON ({getattr(error, 'msg', 'nested too deeply')})") from None
    if not isinstance(row, dict):
        raise ValueError("not a JSON object")
    id, text = row.get("_id", row.get("id")), row.get("text", row.get("query"))
    if type(id) not in (str, int) or not isinstance(text, str):
        raise ValueError('a query needs an "_id" and a "text"')
    metadata = row.get("metadata")
    kind = row.get("kind") or (metadata.get("kind") if isinstance(metadata, dict) else None)
    return str(id).strip(), text, str(kind or "")


def _tabbed_topic(line: str) -> tuple[str, str, str]:
    cells = [cell.strip() for cell in line.split("\t")]
    if len(cells) != 2:
        raise ValueError("expected an id, a tab and the query, and no other column")
    id, text = cells
    # Quotes round a query alone mark a phrase; round the id too, they are a spreadsheet's.
    return _unquoted(id), _unquoted(text) if id.startswith('"') else text, ""


def _topics(path: Path) -> Iterator[Topic]:
    text = read_text(path)
    if text.lstrip().startswith("<"):
        yield from _tagged_topics(path, text)
        return
    parse = _json_topic if text.lstrip().startswith(("{", "[")) else _tabbed_topic
    for number, line in _lines(text):
        with at_line(path, number):
            topic = parse(line)
        yield number, *topic


def _trec_judgment(line: str) -> list[str]:
    """Four columns, of which the second is unused."""
    if not (match := re.fullmatch(r"(\S+)\s+\S+\s+(\S.*)\s(\S+)", line)):
        raise ValueError("expected query id, 0, document id and relevance")
    return [_unquoted(cell.strip()) for cell in match.groups()]


def _beir_judgment(line: str, delimiter: str, places: list[int]) -> list[str]:
    with suppress(csv.Error, IndexError):
        cells = next(csv.reader([line], delimiter=delimiter))
        if all(judgment := [cells[place].strip() for place in places]):
            return judgment
    raise ValueError(f"expected query id, document id and relevance, with {delimiter!r} between")


def _qrels_form(first: str) -> tuple[Callable[[str], list[str]], bool]:
    """How to read a line, and whether the first is a header. BEIR's columns go by name, if it has theirs."""
    for delimiter in "\t,;":
        names = [name.strip('" ').lower() for name in first.split(delimiter)]
        places = [
            at for known in _QRELS_COLUMNS for at, name in enumerate(names) if re.fullmatch(known, name)
        ]
        if len(places) == len(_QRELS_COLUMNS):
            return partial(_beir_judgment, delimiter=delimiter, places=places), True
    if first.count("\t") == 2:
        return partial(_beir_judgment, delimiter="\t", places=[0, 1, 2]), not re.search(r"\d", first)
    return _trec_judgment, False


def _qrels(path: Path) -> dict[str, dict[str, int]]:
    lines = [(number, line) for number, line in _lines(read_text(path)) if not line.startswith("#")]
    parse, has_header = _qrels_form(lines[0][1] if lines else "")
    graded: dict[str, dict[str, int]] = {}
    for number, line in lines[1:] if has_header else lines:
        with at_line(path, number):
            query_id, document_id, grade = parse(line)
            judge(graded.setdefault(query_id, {}), document_id, grade)
    return graded


def _unquoted(cell: str) -> str:
    """Undo a spreadsheet's quoting."""
    return cell[1:-1].replace('""', '"') if len(cell) > 2 and cell[0] == cell[-1] == '"' else cell


def read(queries: Path, qrels: Path) -> list[JudgedQuery]:
    """The queries that have judgments: a queries file often holds other splits' too."""
    graded = _qrels(qrels)
    found: dict[str, JudgedQuery] = {}
    for line, id, text, kind in _topics(queries):
        if id in graded:
            with at_line(queries, line):
                query = JudgedQuery(id, query_text(text), graded[id], kind_label(kind))
                if found.setdefault(id, query) != query:
                    raise ValueError(f"query {id!r} is also above, with other text")
    if absent := [id for id in graded if id not in found]:
        message = f"{qrels} judges {len(absent)} queries that {queries} lacks, such as {absent[0]!r}"
        if not found:
            raise InvalidRequest(message)
        say(f"warning: {message}")
    return list(found.values())
