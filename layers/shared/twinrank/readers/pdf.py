"""PDF: its text layer, with headings from its bookmarks."""

import re
import threading
from collections.abc import Iterator
from contextlib import closing
from typing import IO

import pypdfium2

from twinrank.readers.rows import MAX_TEXT_BYTES
from twinrank.readers.text import Page, Unreadable

_PDFIUM = threading.Lock()  # it crashes when two threads call it, even on different documents
_HYPHEN = re.compile("[\x02\ufffe]")  # its marks for where it joined a word broken over two lines


def read(file: IO[bytes]) -> Page:
    try:
        with _PDFIUM, closing(pypdfium2.PdfDocument(file.read())) as pdf:
            levels = {mark.get_title().strip(): min(mark.level + 1, 6) for mark in pdf.get_toc()}
            text = "\n\n".join(_paragraphs(page, levels) for page in _pages(pdf))
            title = pdf.get_metadata_value("Title")
    except pypdfium2.PdfiumError as error:
        raise Unreadable(f"not a readable PDF: {error}") from None
    if not text.strip():
        raise Unreadable("the PDF has no text; if it is a scan, run OCR on it first")
    return Page(text, "" if title.lower() == "untitled" else title)


def _pages(pdf: pypdfium2.PdfDocument) -> Iterator[str]:
    size = 0
    for page in pdf:
        with closing(page):
            text = page.get_textpage().get_text_range().replace("\0", "")
        if (size := size + len(text)) > MAX_TEXT_BYTES:
            raise Unreadable(f"its text is over {MAX_TEXT_BYTES} bytes; split it")
        if text.strip():
            yield text


def _paragraphs(page: str, levels: dict[str, int]) -> str:
    """PDF has only lines. A sentence that ends well short of the margin ends its paragraph."""
    lines = [_HYPHEN.split(line.strip()) for line in page.splitlines() if line.strip()]
    short = 0.8 * max(len(printed) for joined in lines for printed in joined)
    blocks: list[list[str]] = [[]]
    for joined in lines:
        if (line := "".join(joined)) in levels:
            blocks += [[f"{'#' * levels[line]} {line}"], []]
            continue
        blocks[-1].append(line)
        if len(joined[-1]) < short and line.endswith(tuple(".!?:。！？")):
            blocks.append([])
    return "\n\n".join("\n".join(block) for block in blocks if block)
