"""Finds the files to index in a folder: those that can be read, and are neither hidden nor git-ignored."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pathspec import GitIgnoreSpec

from twinrank.models import Document, Problem
from twinrank.readers import files, sidecars

Rules = list[tuple[Path, GitIgnoreSpec]]  # each with the folder that it is relative to, outermost first


@dataclass(frozen=True)
class LocalFile:
    """A source of documents. `document_id` is the id of a file that is one document."""

    path: Path
    name: str
    document_id: str

    def read(self) -> Iterator[Document | Problem]:
        beside = self.path.with_name(self.path.name + sidecars.SUFFIX)
        try:
            with self.path.open("rb") as file:
                if beside.is_file():
                    with beside.open("rb") as sidecar:
                        yield from files.read(file, self.document_id, self.name, sidecar)
                else:
                    yield from files.read(file, self.document_id, self.name)
        except OSError as error:  # even if it has just vanished: only --prune removes documents
            yield Problem(self.name, f"cannot be read: {error}")


@dataclass
class Walk:
    """What was found under some folders. `skipped` counts the rest by reason, or by type."""

    exclude: Path | None = None
    use_gitignore: bool = True
    found: list[Path] = field(default_factory=list)
    unreadable: dict[Path, str] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)

    def add(self, folder: Path) -> None:
        """Walk a folder, given by its resolved path."""
        ahead = [(folder, self._inherited(folder))]
        while ahead:
            here, rules = ahead.pop()
            try:
                rules = rules + self._rules(here, ".gitignore")
                with os.scandir(here) as listing:
                    entries = sorted(listing, key=lambda entry: entry.name)
            except OSError as error:
                self.unreadable[here] = f"cannot be read: {error.strerror}"
                continue
            for entry in entries:
                path, is_folder = Path(entry.path), entry.is_dir(follow_symlinks=False)
                if path == self.exclude or files.hidden(entry.name) or entry.name.endswith(sidecars.SUFFIX):
                    continue
                if _ignored(path, is_folder, rules):
                    self.skipped["git-ignored"] += 1
                elif is_folder:
                    ahead.append((path, rules))
                elif not entry.is_file():  # a link to a folder could lead in a circle, and a pipe never ends
                    self.skipped["not a file"] += 1
                elif files.supported(entry.name):
                    self.found.append(path)
                else:
                    self.skipped[path.suffix.lower() or "no extension"] += 1

    def _inherited(self, folder: Path) -> Rules:
        """The rules of the repository around a folder, unless they ignore the very folder asked for."""
        line = [folder, *folder.parents]
        top = next((n for n, place in enumerate(line) if (place / ".git").exists()), None)
        if top is None:
            return []
        rules = self._rules(line[top], ".git/info/exclude")
        for parent in reversed(line[1 : top + 1]):
            rules += self._rules(parent, ".gitignore")
        return [] if _ignored(folder, True, rules) else rules

    def _rules(self, folder: Path, name: str) -> Rules:
        if not (self.use_gitignore and (folder / name).is_file()):
            return []
        patterns: list[Any] = []
        for line in (folder / name).read_text("utf-8-sig", "surrogateescape").splitlines():
            try:
                patterns += GitIgnoreSpec.from_lines([line]).patterns
            except ValueError:  # git, too, passes over a pattern that it cannot parse
                continue
        return [(folder, GitIgnoreSpec(patterns))]


def _ignored(path: Path, is_folder: bool, rules: Rules) -> bool:
    for base, spec in reversed(rules):
        if path != base:
            verdict = spec.check_file(path.relative_to(base).as_posix() + "/" * is_folder).include
            if verdict is not None:
                return verdict
    return False
