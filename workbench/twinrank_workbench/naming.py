"""Names for local files that stay the same however their paths are typed.

An indexed folder gets a label, its own name if that is free. A file's source is the label and its
path below the folder. Its document id is that path alone, unless another file holds that id.
"""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from twinrank.folders import MAX_IDS
from twinrank.models import Json
from twinrank_workbench.folders import LocalFile
from twinrank_workbench.targets import Target


class Names:
    """Registers the folders, and those of the single files, on the target. All paths are resolved."""

    def __init__(self, target: Target, folders: Sequence[Path], files: Sequence[Path]) -> None:
        self._target = target
        # Paths are stored relative to an embedded index, so that a project can be moved or copied with it.
        self._base = target.folder.resolve() if target.folder else None
        stored = self._ask()["folders"]
        while True:
            self.notes: list[str] = []
            self._labels: dict[Path, str] = {
                self._absolute(entry["path"]): label for label, entry in stored.items()
            }
            self._whole = {self._absolute(entry["path"]) for entry in stored.values() if entry["whole"]}
            for folder in sorted(folders):
                self._add(folder, whole=True)
            for folder in dict.fromkeys(file.parent for file in files):
                self._add(folder, whole=False)
            wanted = {
                label: {"path": self._relative(path), "whole": path in self._whole}
                for path, label in self._labels.items()
            }
            if wanted == stored or wanted == (
                stored := self._ask(expected=stored, folders=wanted)["folders"]
            ):
                return

    def source(self, path: Path) -> str:
        root = self._root(path.parent)
        assert root
        return f"{self._labels[root]}/{path.relative_to(root).as_posix()}"

    def prunable(self, folder: Path) -> dict[str, Path]:
        """The indexed files below a folder, by source name, that a walk of it must find or lose.

        If the folder of an embedded index was renamed, these include the files under its old name.
        """
        paths: dict[str, Path] = {}
        renamed: dict[str, Path] = {}
        for root, label in self._labels.items():
            if root.is_relative_to(folder) or folder.is_relative_to(root):
                # A hidden or ignored folder that was indexed by name keeps the files that it still has.
                kept = os.path.lexists if folder in root.parents else lambda _: False
                below = (below for below in self._sources(label) if not kept(root / below))
                paths |= {f"{label}/{name}": root / name for name in below}
            elif root.parent == folder.parent and self._became(root, folder):
                old = {f"{label}/{name}": root / name for name in self._sources(label)}
                if self._base:
                    renamed |= old
                elif old:  # on a shared index, that folder may be on somebody else's machine
                    self.notes.append(f"if {folder} was {root}, run: twinrank delete --source {label}")
        return renamed | {name: path for name, path in paths.items() if path.is_relative_to(folder)}

    def files(self, paths: Iterable[Path], pruned: Sequence[str]) -> list[LocalFile]:
        """Each file keeps the id that it holds, or takes the first that no file but a pruned one holds."""
        names = {path: self.source(path) for path in paths}
        choices = {path: self._choices(path, name) for path, name in names.items()}
        # A folder alone in its index cannot meet another file's name, so most runs need not ask.
        holders = self._holders(choices.values()) if len(self._labels) > 1 else {}
        absent = set(pruned)
        holders = {choice: found for choice, found in holders.items() if not absent.issuperset(found)}
        files, renamed = [], []
        for path, name in names.items():
            held = [choice for choice in choices[path] if name in holders.get(choice, ())]
            free = [choice for choice in choices[path] if choice not in holders]
            chosen = (held or free or choices[path][-1:])[0]
            holders.setdefault(chosen, [name])
            if not held and chosen != choices[path][0]:
                renamed.append(chosen)
            files.append(LocalFile(path, name, chosen))
        if renamed:
            self.notes.append(
                f"other files hold the plain ids of {len(renamed)} here, so they get ids like {renamed[0]}"
            )
        return files

    def _choices(self, path: Path, name: str) -> list[str]:
        below = path.relative_to(self._root(path.parent) or "").as_posix()
        return [below, name, f"/{name}"]

    def _holders(self, choices: Iterable[list[str]]) -> dict[str, list[str]]:
        # The rows of a table without ids are called ID:1, ID:2 and so on.
        asked = {choice + ending: choice for group in choices for choice in group for ending in ("", ":1")}
        ids = list(asked)
        holders: dict[str, list[str]] = {}
        for start in range(0, len(ids), MAX_IDS):
            for name, found in self._ask(ids=ids[start : start + MAX_IDS])["holders"].items():
                holders.setdefault(asked[name], []).extend(found)
        return holders

    def _root(self, folder: Path) -> Path | None:
        if folder in self._labels:
            return folder
        return next((parent for parent in folder.parents if parent in self._whole), None)

    def _add(self, folder: Path, *, whole: bool) -> None:
        if not self._root(folder):
            self._labels[folder] = self._moved_label(folder) or self._new_label(folder)
        if whole and self._whole.isdisjoint(folder.parents):
            self._whole.add(folder)

    def _moved_label(self, folder: Path) -> str | None:
        """A folder that has moved here under the same name keeps its label."""
        for old in self._labels:
            if old.name == folder.name and self._became(old, folder):
                self.notes.append(f"{folder} takes the place of {old}, which is gone")
                if old in self._whole:
                    self._whole ^= {old, folder}
                return self._labels.pop(old)
        return None

    def _became(self, old: Path, folder: Path) -> bool:
        """Whether an indexed folder is gone, and most of its files are in this one."""
        if os.path.lexists(old):
            return False
        known = self._sources(self._labels[old])
        return 2 * sum((folder / below).is_file() for below in known) > len(known) or not known

    def _new_label(self, folder: Path) -> str:
        """As much of the path's end as it takes for no label to begin another."""
        taken = [f"{label}/" for label in self._labels.values()]
        for start in range(len(folder.parts) - 1, 0, -1):
            label = "/".join(folder.parts[start:])
            if not any(other.startswith(f"{label}/") or f"{label}/".startswith(other) for other in taken):
                return label
        return folder.as_posix().rstrip("/")

    def _sources(self, label: str) -> list[str]:
        return [name.removeprefix(f"{label}/") for name in sources(self._target, f"{label}/")]

    def _absolute(self, path: str) -> Path:
        return Path(os.path.normpath(self._base / path if self._base else path))

    def _relative(self, path: Path) -> str:
        return os.path.relpath(path, self._base) if self._base else str(path)

    def _ask(self, **fields: object) -> Json:
        return self._target.call({"operation": "folders", **fields})


def sources(target: Target, prefix: str) -> list[str]:
    """The names of the files that hold documents."""
    names: list[str] = []
    payload: Json | None = {"operation": "sources", "prefix": prefix}
    while payload:
        reply = target.call(payload)
        names += reply["sources"]
        payload = reply.get("resume")
    return names
