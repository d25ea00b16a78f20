"""Add or update files and folders. Only what changed is embedded again.

  twinrank index docs/ corpus.jsonl
  twinrank index docs/ --prune --target stack:twinrank

Reads Markdown, text, source code, HTML, PDF, DOCX, CSV, JSON and JSONL, gzipped or not. JSONL rows
are {"id", "text", "title", "source", "metadata"}. Exits with 1 if a file or row could not be loaded.
"""

import argparse
from pathlib import Path

from twinrank.ingest import language_code
from twinrank.models import Json
from twinrank_workbench import indexing, terminal
from twinrank_workbench.indexing import counted
from twinrank_workbench.targets import open_target


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH")
    indexing.add_arguments(parser)
    parser.add_argument("--prune", action="store_true", help="remove files that these folders no longer have")
    parser.add_argument("--no-ignore", action="store_true", help="also read git-ignored files")
    parser.add_argument("--force", action="store_true", help="write unchanged documents again")


def run(args: argparse.Namespace) -> int:
    # Bad arguments must not leave an empty index behind.
    indexing.resolved(args.paths)
    language_code(args.language)
    target = open_target(args.target, create=True)
    report = indexing.index_paths(
        target, args.paths, args, prune=args.prune, force=args.force, use_gitignore=not args.no_ignore
    )
    indexing.show_problems(report)
    if args.json:
        terminal.print_json(report)
    else:
        print(terminal.printable(_summary(report, target.name)))
    if not (report["files"] or report.get("pruned")):
        terminal.say("error: found no file that can be indexed")
        return 1
    return 1 if report["problems"] else 0


def _summary(report: Json, target: str) -> str:
    counts = [f"{counted(report['indexed'], 'document')} indexed ({counted(report['chunks'], 'chunk')})"]
    counts += [f"{report[key]:,} {key}" for key in ("unchanged", "deleted", "superseded") if report[key]]
    if report["problems"]:
        counts.append(counted(len(report["problems"]) + report["unlisted"], "error"))
    lines = [f"{counted(report['files'], 'file')} read into {target}: {', '.join(counts)}."]
    if skipped := sorted(report["skipped"].items(), key=lambda item: -item[1]):
        kinds = ", ".join(f"{number:,} {kind}" for kind, number in skipped[:8])
        lines.append(f"Skipped {kinds}{', ...' * (len(skipped) > 8)}")
    if gone := report.get("gone"):
        lines.append(f"Gone but still indexed: {counted(len(gone), 'file')}, such as {gone[0]}. Use --prune.")
    return "\n".join(lines)
