"""The files behind `VectorFile`: four that grow together, and a manifest that says how far they count.

A writer appends, then replaces the manifest, which is the commit. The manifest also lists the rows
that the commit removed; they are overwritten with zeros next, and again by the following writer in
case this one died first. Readers take no lock.
"""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from twinrank import labels
from twinrank.models import Chunk
from twinrank_workbench.embedded import disk

VERSION = 1
FILES = ("rows", "vectors", "texts", "labels")
# `serial` only ever rises, and outlives compaction. A removed row keeps it, and its `key` is zero.
ROW = np.dtype([(name, "<u8") for name in ("key", "serial", "text", "text_size", "label", "label_count")])
LABEL = np.dtype([("name", "<u8"), ("value", "<u8")])

Floats = NDArray[np.float32]
Mask = NDArray[np.bool_]


@dataclass(frozen=True, slots=True)
class Manifest:
    dimension: int
    generation: int = 0
    serial: int = 0
    rows: int = 0
    text_bytes: int = 0
    labels: int = 0
    removed: list[int] = field(default_factory=list)
    version: int = VERSION

    def path(self, folder: Path, name: str) -> Path:
        return folder / f"{name}.{self.generation}"

    def sizes(self) -> dict[str, int]:
        return {
            "rows": self.rows * ROW.itemsize,
            "vectors": self.rows * self.dimension * 4,
            "texts": self.text_bytes,
            "labels": self.labels * LABEL.itemsize,
        }


class Snapshot:
    """The rows as of one commit, mapped into memory."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest
        rows, vectors, self.texts, held = (disk.mapped(manifest.path(folder, name)) for name in FILES)
        self.rows = np.frombuffer(rows, ROW, manifest.rows)
        self.labels = np.frombuffer(held, LABEL, manifest.labels)
        shape = manifest.rows, manifest.dimension
        self.vectors: Floats = np.frombuffer(vectors, "<f4", shape[0] * shape[1]).reshape(shape)
        self.alive: Mask = self.rows["key"] != 0
        self.alive[manifest.removed] = False

    def chunks(self, positions: NDArray[np.intp]) -> list[Chunk]:
        """Raises `ValueError` if a later commit has erased one."""
        rows = self.rows[positions].tolist()
        return labels.unpack([self.texts[at : at + size] for _, _, at, size, _, _ in rows])

    def find(self, keys: Collection[str]) -> NDArray[np.intp]:
        wanted = np.array([labels.digest(key) for key in keys], np.uint64)
        # A table of the low bits rules out nearly every row, at a tenth of the cost of `isin`.
        possible = np.zeros(1 << 16, bool)
        possible[wanted.astype(np.uint16)] = True
        near = np.flatnonzero(possible[self.rows["key"].astype(np.uint16)] & self.alive)
        return near[np.isin(self.rows["key"][near], wanted)]

    @cached_property
    def label_rows(self) -> NDArray[np.intp]:
        """The row that each label belongs to."""
        return np.repeat(np.arange(len(self.rows)), self.rows["label_count"].astype(np.intp))

    def erase(self) -> None:
        """Overwrite the rows that this commit removed."""
        removed, width = self.manifest.removed, self.manifest.dimension * 4
        if not removed:
            return
        rows = self.rows[removed]
        spans = {
            "texts": rows[["text", "text_size"]].tolist(),
            "vectors": [(position * width, width) for position in removed],
            "labels": [
                (first * LABEL.itemsize, count * LABEL.itemsize)
                for first, count in rows[["label", "label_count"]].tolist()
            ],
            "rows": [(position * ROW.itemsize, ROW["key"].itemsize) for position in removed],
        }
        for name, places in spans.items():
            with self.manifest.path(self.folder, name).open("r+b", buffering=0) as file:
                for start, size in places:
                    file.seek(start)
                    file.write(bytes(size))
                os.fsync(file.fileno())


def tidy(folder: Path, manifest: Manifest) -> None:
    """Leave exactly the bytes that the manifest counts: no half-written tail, no other generation."""
    for name, size in manifest.sizes().items():
        current = manifest.path(folder, name)
        with current.open("ab") as file:
            file.truncate(size)
        for path in folder.glob(f"{name}.*"):
            if path != current:
                path.unlink()


def append(
    folder: Path, manifest: Manifest, chunks: Sequence[Chunk], vectors: Floats, serials: Sequence[int]
) -> Manifest:
    """Write rows past the end, and return the manifest that would commit them."""
    texts = [labels.pack(chunk) for chunk in chunks]
    held = [labels.labels_of(chunk) + labels.numbers_of(chunk) for chunk in chunks]
    rows, text_bytes, label_count = [], manifest.text_bytes, manifest.labels
    for chunk, serial, text, own in zip(chunks, serials, texts, held, strict=True):
        rows.append((labels.digest(chunk.key), serial, text_bytes, len(text), label_count, len(own)))
        text_bytes += len(text)
        label_count += len(own)
    contents = (
        np.array(rows, ROW).tobytes(),
        vectors.astype("<f4").tobytes(),
        b"".join(texts),
        np.array([label for own in held for label in own], LABEL).tobytes(),
    )
    for name, content in zip(FILES, contents, strict=True):
        disk.append(manifest.path(folder, name), content)
    return replace(manifest, rows=manifest.rows + len(rows), text_bytes=text_bytes, labels=label_count)
