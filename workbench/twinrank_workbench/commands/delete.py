"""Remove documents. Once this returns, no search finds them.

  twinrank delete guide.md faq.md
  twinrank delete --source docs/corpus.jsonl

To erase their text from the stores too, run `twinrank reindex` afterwards.
"""

import argparse

from twinrank.errors import InvalidRequest
from twinrank.ingest import Given
from twinrank.models import Json
from twinrank_workbench import indexing, naming, sending, terminal
from twinrank_workbench.targets import Target, open_target


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ids", nargs="*", metavar="DOCUMENT_ID")
    parser.add_argument("--source", help="all that came from this file or folder, named as hits show it")


def run(args: argparse.Namespace) -> int:
    if bool(args.ids) == bool(args.source):
        raise InvalidRequest("give either document ids or --source")
    target = open_target(args.target)
    if args.source:
        report = _delete_source(target, args.source.removeprefix("./").rstrip("/"))
    else:
        report = target.finish({"operation": "delete", "ids": args.ids})
    if target.folder:
        target.finish({"operation": "maintain"})
    indexing.show_problems(report)
    if args.ids and report["warnings"]:
        terminal.say("An id is a hit's document_id. To name a file as hits show it, use --source.")
    if args.json:
        terminal.print_json(report)
    else:
        print(f"{indexing.counted(report['deleted'], 'document')} deleted.")
    return 1 if report["problems"] else 0


def _delete_source(target: Target, source: str) -> Json:
    names = [name for name in naming.sources(target, source) if f"{name}/".startswith(f"{source}/")]
    if not (source and names):
        raise InvalidRequest(f"--source: no indexed file or folder is called {source!r}")
    with terminal.progress("deleting") as advance:
        return sending.sync(target, map(Given, names), {}, advance)
