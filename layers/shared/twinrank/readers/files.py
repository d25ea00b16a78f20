"""Reads a file of any supported type, wherever it is stored. The name chooses the format."""

import gzip
import importlib
import os
import zlib
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO, NamedTuple, cast

from twinrank.errors import InvalidRequest
from twinrank.metadata import MAX_VALUE_BYTES
from twinrank.models import Document, Metadata, Problem
from twinrank.readers import rows, sidecars
from twinrank.readers.records import Row
from twinrank.readers.text import Page, Unreadable

MAX_FILE_BYTES = 128 * 2**20  # of a format that is read into memory
MAX_STREAM_BYTES = 2 * 2**30  # of one that is read row by row
MAX_PACKING = 200  # gzip shrinks real text about 5 times, and a bomb 1,000 times
_DAMAGED = (gzip.BadGzipFile, EOFError, zlib.error, UnicodeError, RecursionError)


class Format(NamedTuple):
    module: str
    function: str
    limit: int = MAX_FILE_BYTES


_TEXT = """.txt .text .rst .adoc .asciidoc .org .tex .log readme license licence notice changelog authors
    .py .pyi .js .mjs .cjs .jsx .ts .tsx .vue .svelte .java .kt .kts .scala .groovy .gradle .clj .go .rs
    .c .h .cc .cpp .cxx .hpp .cs .fs .swift .m .mm .dart .zig .rb .php .pl .lua .r .jl .ex .exs .erl .hs .ml
    .sh .bash .zsh .ps1 .bat .sql .graphql .proto .tf .hcl .css .scss .yaml .yml .toml .ini .cfg .conf .xml
    .cmake .mk makefile dockerfile"""
_FORMATS = {
    name: format
    for names, format in {
        _TEXT: Format("text", "plain", rows.MAX_TEXT_BYTES),
        ".md .markdown .mdx": Format("text", "markdown", rows.MAX_TEXT_BYTES),
        ".html .htm .xhtml": Format("html", "read", rows.MAX_TEXT_BYTES),
        ".pdf": Format("pdf", "read"),
        ".docx": Format("docx", "read"),
        ".json": Format("records", "json_file"),
        ".jsonl .ndjson": Format("records", "jsonl", MAX_STREAM_BYTES),
        ".csv .tsv": Format("csv", "read", MAX_STREAM_BYTES),
    }.items()
    for name in names.split()
}


def supported(name: str) -> bool:
    """Whether a file of this name holds documents. A sidecar does not."""
    return _format(name) is not None


def hidden(name: str) -> bool:
    """Whether a file or folder is hidden, or is one that macOS or Word leaves beside the real ones."""
    return name.startswith((".", "~$")) or name == "__MACOSX"


def refusal(name: str, size: int, most: int = MAX_STREAM_BYTES) -> str | None:
    """Why a file cannot be read, if its name and size already say so."""
    if name.lower().endswith(sidecars.SUFFIX):
        return "a sidecar is read with its document; index that"
    if not (format := _format(name)):
        return "not a type that can be read: Markdown, text, code, HTML, PDF, DOCX, CSV, JSON or JSONL"
    if size > (limit := min(format.limit, most)):
        return f"it holds over {limit // 2**20} MiB, the limit for its type; split it"
    return None


def read(
    file: IO[bytes],
    document_id: str,
    source: str,
    sidecar: IO[bytes] | None = None,
    most: int = MAX_STREAM_BYTES,
) -> Iterator[Document | Problem]:
    """The documents of a seekable file, and a problem for each row, or the rest, that cannot be read.

    `most` lowers the limit on its size in bytes, packed and unpacked.
    """
    try:
        inherited = sidecars.read(sidecar) if sidecar else {}
    except InvalidRequest as error:  # its metadata may be what keeps a tenant's documents apart
        yield _problem(source + sidecars.SUFFIX, error, "; its document was not loaded")
        return
    try:
        for item in _items(*_unpacked(file, source, most)):
            if isinstance(item, Row):
                yield _from_row(item, document_id, source, inherited)
            elif isinstance(item, Unreadable):
                yield _problem(source, item)
            elif text := item.text.strip("\n").rstrip():
                title = " ".join(item.title.split())[: MAX_VALUE_BYTES // 4] or _plain_name(source).stem
                fields = {"id": document_id, "text": text, "title": title, "metadata": item.metadata}
                yield rows.document({**fields, "source": source}, inherited=inherited)
    except InvalidRequest as error:
        yield _problem(source, error)
    except _DAMAGED as error:
        yield Problem(source, f"the file is damaged or cut short: {error}")


def estimate(file: IO[bytes], name: str) -> int:
    """About how many documents a file holds, without parsing it."""
    try:
        file, format = _unpacked(file, name, MAX_STREAM_BYTES)
    except (InvalidRequest, *_DAMAGED):
        return 0
    if format.limit < MAX_STREAM_BYTES:
        return 1
    return max(1, sum(block.count(b"\n") for block in iter(lambda: file.read(2**20), b"")))


def _items(file: IO[bytes], format: Format) -> Iterator[Page | Row | Unreadable]:
    content = getattr(importlib.import_module(f"twinrank.readers.{format.module}"), format.function)(file)
    yield from [content] if isinstance(content, Page) else content


def _unpacked(file: IO[bytes], name: str, most: int) -> tuple[IO[bytes], Format]:
    size, format = file.seek(0, os.SEEK_END), _format(name)
    file.seek(0)
    limit = min(format.limit, most) if format else -1
    if size <= limit and name.lower().endswith(".gz"):
        # Skipping through it first refuses a bomb or a damaged file before any of its rows is loaded.
        file = cast(IO[bytes], gzip.GzipFile(fileobj=file, mode="rb"))
        plausible = max(rows.MAX_TEXT_BYTES, MAX_PACKING * size)
        size = file.seek(min(limit, plausible) + 1)
        file.seek(0)
        if plausible < size <= limit:
            raise Unreadable(f"it unpacks to over {MAX_PACKING} times its size; index it unpacked")
    if reason := refusal(name, size, most):
        raise Unreadable(reason)
    assert format
    return file, format


def _from_row(row: Row, file_id: str, source: str, inherited: Metadata) -> Document | Problem:
    fields = row.fields
    if (
        row.number is not None
        and isinstance(fields, dict)
        and not {"id", "_id"} & set(map(rows.field, fields))
    ):
        fields = {"id": f"{file_id}:{row.number}", **fields}
    try:
        return rows.document(fields, source, inherited)
    except InvalidRequest as error:
        message = str(error) if row.line else f"item {row.number}: {error}"
        return Problem(source, message, row.line, rows.document_id(fields))


def _problem(source: str, error: InvalidRequest, consequence: str = "") -> Problem:
    return Problem(source, f"{error}{consequence}", error.line if isinstance(error, Unreadable) else None)


def _plain_name(name: str) -> PurePosixPath:
    path = PurePosixPath(name)
    return PurePosixPath(path.stem if path.suffix.lower() == ".gz" else path.name)


def _format(name: str) -> Format | None:
    path = _plain_name(name.lower())
    return None if path.name.endswith(sidecars.SUFFIX) else _FORMATS.get(path.suffix or path.name)
