"""Say where a document was lost in a search, and what to try.

twinrank why "how do I rotate a key?" keys.md
twinrank why --query-id QUERY_ID keys.md
twinrank why --query-id QUERY_ID keys.md --target stack:NAME
"""

import argparse
import re
import textwrap
from contextlib import suppress
from itertools import zip_longest

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from twinrank.errors import InvalidRequest, Misconfigured
from twinrank.models import LEGS, Json
from twinrank_workbench import logs
from twinrank_workbench.commands.search import add_ranking_arguments, ranking_fields
from twinrank_workbench.render import LEG_NAMES
from twinrank_workbench.targets import Target, open_target
from twinrank_workbench.terminal import console, one_line, print_json
from twinrank_workbench.why.diagnosis import diagnose, diagnose_logged, find_search

ROWS = 10  # of each list, besides the document's own


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("query", nargs="*", metavar="QUERY", help="with --query-id, needed only if the log holds no text")
    add("document_id", metavar="DOCUMENT_ID", help="the document that was expected, or one chunk of it")
    add("--mode", choices=("hybrid", "dense", "bm25"))
    add("--limit", type=int, help="how many hits count as the results (default 10)")
    add("--offset", type=int, help="hits to skip")
    add_ranking_arguments(parser)
    add = parser.add_argument_group("a logged search").add_argument
    add("--query-id", metavar="ID", help="start from the search that has this id")
    add("--log", action="append", metavar="FILE", help="where it is logged (default: the target's log)")
    add("--log-group", metavar="NAME", help="or this CloudWatch log group")
    add("--since", metavar="WHEN", help="for a log group: an age or a date (default 7d)")


def run(args: argparse.Namespace) -> int:
    given = {
        "query": " ".join(args.query) or None,
        "mode": args.mode,
        "limit": args.limit,
        "offset": args.offset,
    }
    request = {name: value for name, value in given.items() if value is not None} | ranking_fields(args)
    if args.query_id is not None:
        result = _from_log(args, request)
    elif args.log or args.log_group or args.since:
        raise InvalidRequest("--log, --log-group and --since go with --query-id")
    elif not args.query:
        raise InvalidRequest("give a query and a document's id, or --query-id and a document's id")
    else:
        result = diagnose(open_target(args.target), request, args.document_id)
    if args.json:
        print_json(result)
    else:
        _show(result)
    return 0


def _from_log(args: argparse.Namespace, request: Json) -> Json:
    query_id = args.query_id.strip()
    if not re.fullmatch(r"[A-Za-z0-9-]{1,64}", query_id):
        raise InvalidRequest("--query-id: give the query_id of a search reply")
    target: Target | None = None
    # A log that was named is worth reading even where there is no index.
    with suppress(*([Misconfigured] if args.target is None and (args.log or args.log_group) else [])):
        target = open_target(args.target)
    where, events = logs.choose(target, args.log or [], args.log_group, args.since, containing=query_id)
    if (event := find_search(events, query_id)) is None:
        raise InvalidRequest(f"no search with the id {query_id} is in {where}")
    return diagnose_logged(target, event, args.document_id, request)


def _show(result: Json) -> None:
    out = console()
    if logged := result.get("logged"):
        out.print(one_line(f"As logged at {logged['timestamp']}:") + "\n", style="dim")
    if any(result[leg] for leg in LEGS):
        out.print(_lists(result), "")
    out.print(one_line(result["summary"], 1200), style="bold")
    for finding in result["findings"]:
        _bullet(out, "- ", finding["text"])
    if result["advice"]:
        out.print("\nWhat to try, in this order", style="bold")
    for number, item in enumerate(result["advice"], start=1):
        aside, style = ("ruled out. ", "dim") if item["ruled_out"] else ("", "")
        _bullet(out, f"{number}. ", f"{item['topic']}: {aside}{item['text']}", style)
    if result.get("replay"):
        out.print("\nThe same search, run now:\n", style="dim")
        _show(result["replay"])


def _bullet(out: Console, lead: str, text: str, style: str = "") -> None:
    lines = textwrap.wrap(
        lead + one_line(text, 2000), out.width, subsequent_indent=" " * len(lead), break_on_hyphens=False
    )
    out.print("\n".join(lines), style=style, soft_wrap=True)


def _lists(result: Json) -> Table:
    """The head of both input lists side by side, and the document's own best place in each."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    columns = []
    for leg in LEGS:
        table.add_column(LEG_NAMES[leg], justify="right", no_wrap=True)
        table.add_column("score", justify="right", no_wrap=True)
        table.add_column("chunk", overflow="fold")
        own = [row for row in result[leg] if result["document_id"] in (row["document_id"], row["id"])]
        shown = result[leg][:ROWS] + [row for row in own[:1] if row["rank"] > ROWS]
        columns.append([_cells(row, row in own) for row in shown])
    for dense, bm25 in zip_longest(*columns, fillvalue=[Text()] * 3):
        table.add_row(*dense, *bm25)
    return table


def _cells(row: Json, own: bool) -> list[Text]:
    score = "" if row["score"] is None else f"{row['score']:.3f}"
    cells = (f"{'> ' if own else ''}{row['rank']}", score, one_line(row["id"]))
    return [Text(cell, style="bold" if own else "") for cell in cells]
