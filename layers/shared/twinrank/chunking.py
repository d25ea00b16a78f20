"""Splits a document into chunks that follow its structure and fit the embedding model's window."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from twinrank.models import Document
from twinrank.ports import Embedder

VERSION = 1

MAX_CHARACTERS = 2000  # a passage, however much the model could read
TITLE_SHARE = 0.25  # the most of the window that a title may take
FULL_ENOUGH = 0.6  # past this, a chunk ends at the strongest boundary
SEPARATOR = "\n"

# Places to cut, strongest first: headings, paragraphs, lines, sentences, words.
_BOUNDARIES = tuple(
    re.compile(pattern)
    for pattern in (
        r"\n\r?\n(?=#{1,6} )",
        r"\n[ \t\r]*\n",
        r"\n",
        r"[.!?؟।] +|[。！？]",
        r"\s+|[，、；]",
    )
)
_HEADING = re.compile(r"(?:#{1,6} [^\n]*\n\s*)+")


class _Piece(NamedTuple):
    start: int
    end: int
    size: float  # as a share of a full chunk
    boundary: int  # the one before it, as an index of _BOUNDARIES


def embedding_input(title: str, text: str, embedder: Embedder) -> str:
    """What is embedded for a chunk: the title, cut if it would crowd out the text, then the text."""
    title = title.strip()[:MAX_CHARACTERS]
    room = embedder.window * (TITLE_SHARE if text.strip() else 1)
    while title and (size := embedder.measure(title)) > room:
        title = title[: min(len(title) - 1, int(len(title) * room / size))]
    return SEPARATOR.join(part for part in (title, text) if part)


def split(document: Document, embedder: Embedder) -> list[str]:
    """Slices of the text, in order, that hold all of it but white space. Time is linear in its length.

    A document with a title alone gives one empty chunk, and one with nothing gives none.
    """
    text = document.text.strip()
    if not text:
        return [""] if document.title.strip() else []
    heading = embedding_input(document.title, ".", embedder)[:-1]
    room = max(1, embedder.window - embedder.measure(heading))

    def size(start: int, end: int) -> float:
        length = (end - start) / MAX_CHARACTERS
        return length if length > 1 else max(length, embedder.measure(text[start:end]) / room)

    def fitted(chunk: str) -> Iterator[str]:
        # Sizes are added up piece by piece, and not every tokenizer counts the whole the same.
        if len(chunk) > 1 and embedder.measure(heading + chunk) > embedder.window:
            yield from fitted(chunk[: len(chunk) // 2].strip())
            yield from fitted(chunk[len(chunk) // 2 :].strip())
        elif chunk:
            yield chunk

    whole = _Piece(0, len(text), size(0, len(text)), 0)
    pieces = [whole] if whole.size <= 1 else _with_headings(text, _pieces(text, whole, 0, size))
    return [chunk for start, end in _pack(pieces) for chunk in fitted(text[start:end].strip())]


def _pieces(text: str, piece: _Piece, level: int, size: Callable[[int, int], float]) -> Iterator[_Piece]:
    """Cut at ever weaker boundaries, until the pieces are small enough to fill chunks evenly."""
    if piece.size <= 1 - FULL_ENOUGH or piece.end - piece.start == 1:
        yield piece
        return
    if level < len(_BOUNDARIES):
        cuts = [found.end() for found in _BOUNDARIES[level].finditer(text, piece.start, piece.end)]
    else:
        step = max(1, int((piece.end - piece.start) / piece.size / 8))
        cuts = list(range(piece.start + step, piece.end, step))
    cuts = [cut for cut in cuts if cut < piece.end]
    for start, end in zip([piece.start, *cuts], [*cuts, piece.end], strict=True):
        boundary = piece.boundary if start == piece.start else level
        part = _Piece(start, end, size(start, end) if cuts else piece.size, boundary)
        yield from _pieces(text, part, level + 1, size)


def _with_headings(text: str, pieces: Iterator[_Piece]) -> list[_Piece]:
    """Join each heading to the piece after it, so that no chunk ends with one."""
    joined = [next(pieces)]
    for piece in pieces:
        last = joined[-1]
        if last.size + piece.size <= 1 and _HEADING.fullmatch(text, last.start, last.end):
            joined[-1] = last._replace(end=piece.end, size=last.size + piece.size)
        else:
            joined.append(piece)
    return joined


def _pack(pieces: list[_Piece]) -> Iterator[tuple[int, int]]:
    """Where each chunk starts and ends: at the last of the strongest boundaries that leave it full enough."""
    first = 0
    while first < len(pieces):
        filled, stop, best = pieces[first].size, first + 1, None
        while stop < len(pieces):
            full = filled + pieces[stop].size > 1
            if (full or filled >= FULL_ENOUGH) and (
                best is None or pieces[stop].boundary <= pieces[best].boundary
            ):
                best = stop
            if full:
                break
            filled += pieces[stop].size
            stop += 1
        if best is not None and stop < len(pieces):
            stop = best
        yield pieces[first].start, pieces[stop - 1].end
        first = stop
