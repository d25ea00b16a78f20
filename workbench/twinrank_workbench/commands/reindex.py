"""Rebuild the BM25 index from the dense one, without its dead copies. Search and writes go on meanwhile.

  twinrank reindex
  twinrank reindex --language de

Nothing is embedded again. It ends by dropping the old index, once no search can be using it.
"""

import argparse

from twinrank_workbench import terminal
from twinrank_workbench.indexing import counted
from twinrank_workbench.targets import open_target


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--language", help="analyse text in this language from now on")


def run(args: argparse.Namespace) -> int:
    target = open_target(args.target)
    with terminal.progress("rebuilding"):
        reply = target.finish(
            {"operation": "reindex", **({"language": args.language} if args.language else {})}
        )
    if args.json:
        terminal.print_json(reply)
    else:
        print(f"The BM25 index is rebuilt, with {counted(reply['copied'], 'chunk')}.")
    return 0
