"""Indexes files and folders on any target, and reports on a write."""

import argparse
import os
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from twinrank.errors import InvalidRequest
from twinrank.ingest import Given
from twinrank.models import Json, Problem
from twinrank.ports import Source
from twinrank.readers import files, sidecars
from twinrank_workbench import sending, terminal
from twinrank_workbench.folders import Walk
from twinrank_workbench.naming import Names
from twinrank_workbench.targets import Target

MAX_SHOWN = 50  # problems


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--language", default="", help="of a new index, such as de or german (default: en)")
    parser.add_argument("--no-split", action="store_true", help="keep each document as one chunk")


def resolved(paths: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """The folders and the single files. One path that is neither stops the run before anything changes."""
    folders, singles = [], []
    for path in (Path(path).expanduser() for path in paths):
        if path.is_dir():
            folders.append(path.resolve())
        elif path.is_file():
            # A shell's * names sidecars too, and each stands for its document.
            document = path.with_name(path.name.removesuffix(sidecars.SUFFIX) or path.name)
            singles.append(path.parent.resolve() / (document if document.is_file() else path).name)
        else:
            raise InvalidRequest(f"{path} is not a file or a folder; nothing was changed")
    return folders, singles


def index_paths(
    target: Target,
    paths: Sequence[Path],
    args: argparse.Namespace,
    *,
    prune: bool = False,
    force: bool = False,
    use_gitignore: bool = True,
) -> Json:
    folders, singles = resolved(paths)
    walk = Walk(target.folder.resolve() if target.folder else None, use_gitignore)
    for folder in folders:
        walk.add(folder)
    problems = [Problem(str(path), reason) for path, reason in walk.unreadable.items()]
    found: dict[Path, None] = {}
    for path in dict.fromkeys([*walk.found, *singles]):
        if os.fsencode(path).decode(errors="replace") == str(path):
            found[path] = None
        else:
            problems.append(Problem(str(path), "its name is not UTF-8; rename it"))

    target.finish({"operation": "setup", **({"language": args.language} if args.language else {})})
    names = Names(target, folders, [path for path in singles if path in found])
    current = set(map(names.source, found))
    gone = sorted(
        {
            name
            for folder in folders
            for name, path in names.prunable(folder).items()
            if name not in current and not any(map(path.is_relative_to, walk.unreadable))
        }
    )
    pruned = gone if prune else []
    sources: list[Source] = [*names.files(found, pruned), *map(Given, pruned)]
    options = {"language": args.language or "", "split": not args.no_split, "force": force}
    with terminal.progress("indexing", _expected(list(found)) if sys.stderr.isatty() else None) as advance:
        report = sending.sync(target, sources, options, advance)
    if target.folder:
        target.finish({"operation": "maintain"})
    report["problems"] += map(asdict, problems)
    report["warnings"] += (asdict(Problem("", note)) for note in names.notes)
    return {"files": len(found), **report, "pruned" if prune else "gone": gone, "skipped": dict(walk.skipped)}


def show_problems(report: Json) -> None:
    for kind in ("warning", "problem"):
        listed = report[f"{kind}s"]
        for problem in listed[:MAX_SHOWN]:
            place = ":".join(str(part) for part in (problem["source"], problem["line"]) if part)
            words = (
                part for part in ("error" if kind == "problem" else kind, place, problem["message"]) if part
            )
            terminal.say(terminal.one_line(": ".join(words), 1000))
        if len(listed) > MAX_SHOWN:
            terminal.say(f"and {len(listed) - MAX_SHOWN:,} more {kind}s; --json lists them")
    if report["unlisted"]:
        terminal.say(f"and {report['unlisted']:,} more problems that the reply had no room for")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _expected(paths: list[Path]) -> int:
    """About how many documents there are, for the progress bar."""
    total = 0
    for path in paths:
        try:
            with path.open("rb") as file:
                total += files.estimate(file, path.name)
        except OSError:  # reading it will report this
            continue
    return total
