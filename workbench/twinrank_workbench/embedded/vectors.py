"""The embedded dense index: exact cosine search over memory-mapped vectors. It holds chunk text too."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import reduce
from itertools import repeat
from pathlib import Path
from typing import TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from twinrank import labels
from twinrank.errors import BackendUnavailable, InvalidRequest, Misconfigured, TwinrankError
from twinrank.labels import Label
from twinrank.models import Candidate, Chunk, Finding, Scope, Vector
from twinrank_workbench.embedded import disk, rows
from twinrank_workbench.embedded.rows import Floats, Manifest, Mask, Snapshot

T = TypeVar("T")

BACKEND = "vectors"
PAGE = 1000
MASKS = 256
SHARE = 4_000_000  # numbers that are worth a thread of their own

_threads = ThreadPoolExecutor()


class VectorFile:
    """A `DenseIndex` in a folder. Equal scores come in the order of writing."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder / "vectors"
        self._manifest = self._folder / "manifest.json"
        self._opened: tuple[bytes, _View] | None = None

    def create(self, dimension: int) -> None:
        if not self._manifest.exists():
            with disk.writing(BACKEND, self._folder / "lock"):
                if not self._manifest.exists():
                    rows.tidy(self._folder, Manifest(dimension))
                    disk.publish(self._manifest, asdict(Manifest(dimension)))
        self._require(dimension)

    def search(self, vector: Vector, scope: Scope, limit: int) -> list[Candidate]:
        def nearest(view: _View) -> list[Candidate]:
            query = _unit([vector], view.manifest.dimension)[0]
            mask = labels.select(scope, view)
            allowed = view.living if mask is None else np.flatnonzero(mask & view.alive)
            # Copying a row costs several times as much as scoring it where it lies.
            if len(allowed) < len(view.rows) // 8:
                scores = _scores(view.vectors[allowed], query)
            else:
                scores = _scores(view.vectors, query)[allowed]
            best = _best(scores, limit)
            return list(map(Candidate, view.chunks(allowed[best]), scores[best].tolist()))

        return self._read(nearest)

    def put(self, chunks: Sequence[Chunk], vectors: Sequence[Vector]) -> None:
        latest = {chunk.key: (chunk, vector) for chunk, vector in zip(chunks, vectors, strict=True)}
        if not latest:
            return
        chunks, vectors = zip(*latest.values(), strict=True)
        with self._writing() as view:
            old = view.manifest
            serials = range(old.serial, old.serial + len(chunks))
            new = rows.append(self._folder, old, chunks, _unit(vectors, old.dimension), serials)
            self._commit(replace(new, serial=serials.stop, removed=view.find(latest).tolist()))

    def get(self, keys: Collection[str]) -> dict[str, Chunk]:
        return {chunk.key: chunk for chunk in self._read(lambda view: view.chunks(view.find(keys)))}

    def delete(self, keys: Collection[str]) -> None:
        with self._writing() as view:
            if removed := view.find(keys).tolist():
                self._commit(replace(view.manifest, removed=removed))

    def page(self, cursor: str | None) -> tuple[list[Chunk], str | None]:
        def following(view: _View) -> tuple[list[Chunk], str | None]:
            serials = view.rows["serial"]
            first = np.searchsorted(view.living, np.searchsorted(serials, np.uint64(cursor or 0)))
            rest = view.living[first:]
            return view.chunks(rest[:PAGE]), str(serials[rest[PAGE]]) if len(rest) > PAGE else None

        return self._read(following)

    def check(self, dimension: int) -> list[Finding]:
        try:
            self._require(dimension)
        except TwinrankError as error:
            return [Finding("vector index", False, str(error), "Run `twinrank index` into a new folder.")]
        count = self._read(lambda view: len(view.living))
        return [Finding("vector index", True, f"{count:,} vectors of {dimension} dimensions")]

    def _require(self, dimension: int) -> None:
        if (held := self._read(lambda view: view.manifest.dimension)) != dimension:
            raise Misconfigured(f"the vector index has {held} dimensions, but the embedder gives {dimension}")

    def _read(self, action: Callable[["_View"], T]) -> T:
        """Act on the latest commit, and start again if a writer erases part of it meanwhile."""
        failed = None
        while True:
            try:
                raw = disk.read(self._manifest)
            except OSError as error:
                raise BackendUnavailable(BACKEND, f"cannot open the index: {error.strerror}") from error
            try:
                opened = self._opened
                if opened is None or opened[0] != raw:
                    manifest = Manifest(**disk.versioned(self._manifest, raw, rows.VERSION))
                    opened = self._opened = raw, _View(self._folder, manifest)
                return action(opened[1])
            except (OSError, ValueError) as error:
                if raw == failed:
                    raise BackendUnavailable(BACKEND, "its files are damaged", detail=str(error)) from error
                failed = raw

    @contextmanager
    def _writing(self) -> Iterator["_View"]:
        with disk.writing(BACKEND, self._folder / "lock"):
            yield self._settle()

    def _settle(self) -> "_View":
        """Finish the latest commit, and undo whatever a dead writer began after it."""
        view = self._read(lambda view: view)
        rows.tidy(self._folder, view.manifest)
        view.erase()
        return view

    def _commit(self, manifest: Manifest) -> None:
        disk.publish(self._manifest, asdict(manifest))
        if manifest.removed:
            view = self._settle()
            # Copying only once half is dead keeps the cost of each delete constant on average.
            kept = self._compacted(view) if len(view.living) < len(view.rows) / 2 else manifest
            disk.publish(self._manifest, asdict(replace(kept, removed=[])))
            self._settle()

    def _compacted(self, view: "_View") -> Manifest:
        old = view.manifest
        new = Manifest(old.dimension, old.generation + 1, old.serial)
        for name in rows.FILES:
            new.path(self._folder, name).touch()
        for start in range(0, len(view.living), PAGE):
            part = view.living[start : start + PAGE]
            serials = view.rows["serial"][part].tolist()
            new = rows.append(self._folder, new, view.chunks(part), view.vectors[part], serials)
        return new


class _View(Snapshot):
    """A snapshot as `labels.Sets` of rows. It remembers the masks of recent conditions."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        super().__init__(folder, manifest)
        self.living = np.flatnonzero(self.alive)
        self._masks: dict[object, Mask] = {}

    def labelled(self, labels: Sequence[Label]) -> Mask:
        wanted = np.array([label.value for label in labels], np.uint64)
        return self._having(frozenset(labels), labels[0].name, lambda values: np.isin(values, wanted))

    def between(self, low: Label, high: Label) -> Mask:
        return self._having(
            (low, high), low.name, lambda values: (values >= low.value) & (values <= high.value)
        )

    def all_of(self, parts: Sequence[Mask]) -> Mask:
        return reduce(np.logical_and, parts)

    def any_of(self, parts: Sequence[Mask]) -> Mask:
        return reduce(np.logical_or, parts)

    def without(self, part: Mask) -> Mask:
        return ~part

    def _having(self, condition: object, name: int, test: Callable[[NDArray[np.uint64]], Mask]) -> Mask:
        if (mask := self._masks.get(condition)) is None:
            named = np.flatnonzero(self.labels["name"] == name)
            mask = np.zeros(len(self.rows), bool)
            mask[self.label_rows[named[test(self.labels["value"][named])]]] = True
            if len(self._masks) >= MASKS:
                self._masks.clear()
            self._masks[condition] = mask
        return mask


def _unit(vectors: Sequence[Vector], dimension: int) -> Floats:
    for vector in vectors:
        if len(vector) != dimension:
            raise InvalidRequest(f"vector: has {len(vector)} dimensions, but the index has {dimension}")
    matrix = np.array(vectors, np.float64)
    lengths = np.sqrt(np.einsum("ij,ij->i", matrix, matrix))[:, None]
    if not np.isfinite(lengths).all():
        raise InvalidRequest("vector: holds a number that is too large, or not finite")
    return (matrix / np.where(lengths, lengths, 1)).astype(np.float32)


def _scores(vectors: Floats, query: Floats) -> Floats:
    """Row by row: a matrix product rounds equal rows differently, and its threads spin on a busy machine."""
    shares = min(os.cpu_count() or 1, vectors.size // SHARE)
    if shares < 2:
        return cast(Floats, np.vecdot(vectors, query))
    return np.concatenate(list(_threads.map(np.vecdot, np.array_split(vectors, shares), repeat(query))))


def _best(scores: Floats, limit: int) -> NDArray[np.intp]:
    """Where the highest scores are, in order; the earlier of equal ones first."""
    cut = np.partition(scores, -limit)[-limit] if len(scores) > limit else -np.inf
    near = np.flatnonzero(scores >= cut)
    return near[np.argsort(-scores[near], kind="stable")[:limit]]
