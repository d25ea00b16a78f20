"""Word documents: the body's headings, paragraphs, lists and tables, with tracked changes accepted."""

import re
import zipfile
from collections.abc import Iterator
from typing import IO, Any

import docx
from docx.oxml.ns import qn

from twinrank.readers.text import Page, Unreadable

MAX_UNPACKED_BYTES = 256 * 2**20
_PARAGRAPH, _TABLE, _ROW, _CELL, _TEXT = map(qn, ("w:p", "w:tbl", "w:tr", "w:tc", "w:t"))
_MARKS = {qn("w:tab"): " ", qn("w:br"): "\n", qn("w:cr"): "\n", qn("w:noBreakHyphen"): "-"}
# Moved text is stored at both ends, and a text box again for old versions of Word.
_COPIES = (qn("w:moveFrom"), "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback")
# python-docx has no error of its own for a part that is missing, or is not what its name says.
_DAMAGED = (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, RuntimeError, AttributeError)


def read(file: IO[bytes]) -> Page:
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise Unreadable(f"it unpacks to over {MAX_UNPACKED_BYTES // 2**20} MiB; split it")
        return _page(docx.Document(file))
    except _DAMAGED:
        raise Unreadable("not a readable Word file; save it as .docx, without a password") from None


def _page(document: Any) -> Page:
    body = document.element.body
    for copy in list(body.iter(*_COPIES)):
        copy.getparent().remove(copy)
    prefixes = {style.style_id: _prefix(style.name or "") for style in document.styles}
    blocks = [block for block in _blocks(body, prefixes) if block.strip()]
    heading = blocks[0][2:] if blocks and blocks[0].startswith("# ") else ""
    named = document.core_properties.title
    return Page("\n\n".join(blocks), heading or ("" if named == "Word Document" else named))


def _prefix(style: str) -> str:
    if heading := re.fullmatch(r"title|heading ([1-6])", style.lower()):
        return "#" * int(heading[1] or 1) + " "
    return "- " if style.startswith("List ") else ""


def _blocks(parent: Any, prefixes: dict[str, str]) -> Iterator[str]:
    for element in parent:
        if element.tag == _PARAGRAPH:
            if text := _text(element):
                yield prefixes.get(element.style, "") + text
        elif element.tag == _TABLE:
            rows = (row for row in element.iter(_ROW) if next(row.iterancestors(_TABLE)) is element)
            yield "\n".join(" | ".join(map(_text, row.iterchildren(_CELL))) for row in rows)
        else:  # a content control, which wraps paragraphs
            yield from _blocks(element, prefixes)


def _text(element: Any) -> str:
    """`Paragraph.text` would leave out tracked insertions, content controls and text boxes."""
    nodes = element.iter(_PARAGRAPH, _TEXT, *_MARKS)
    return "".join(
        node.text or "" if node.tag == _TEXT else _MARKS.get(node.tag, " ") for node in nodes
    ).strip()
