"""Find the searches that went badly in rank logs, joined with their clicks.

twinrank review                          the target's own log
twinrank review monday.jsonl.gz --export to-judge.csv
twinrank review --target stack:NAME --since 2d
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

from twinrank.errors import InvalidRequest
from twinrank.models import Json
from twinrank_workbench import judgments, logs
from twinrank_workbench.report_text import at_least, table
from twinrank_workbench.review import reviewing
from twinrank_workbench.targets import open_target
from twinrank_workbench.terminal import console, one_line, print_json, say

TITLES = {
    "zero_result": "No results",
    "bm25_empty": "BM25 found nothing, so dense answered alone",
    "no_click": "No click",
    "deep_click": "Clicks below rank {far}",
    "degraded": "Degraded",
    "failed": "Failed",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("logs", nargs="*", metavar="LOG", help="rank logs, plain or .gz; - is standard input")
    add("--log-group", metavar="NAME", help="read this CloudWatch log group instead")
    add("--since", metavar="WHEN", help="for a log group: an age or a date (default 7d)")
    add("--far", type=at_least(1), default=5, metavar="RANK", help="list clicks below this rank (default 5)")
    add("--top", type=at_least(1), default=10, metavar="N", help="queries in each list (default 10)")
    add("--export", type=Path, metavar="CSV", help="add the listed queries to this judgments file")
    add("--export-limit", type=at_least(1), default=200, metavar="N", help="the most to export (default 200)")


def run(args: argparse.Namespace) -> int:
    tally = logs.Tally()
    target = None if args.logs or args.log_group else open_target(args.target)
    where, events = logs.choose(target, args.logs, args.log_group, args.since, tally)
    with reviewing(events, args.far) as review:
        if args.logs and tally.skipped and not tally.events:
            raise InvalidRequest(
                f"{where}: no line is a search or a click; a rank log is JSON lines in UTF-8"
            )
        result = {**review.summary(args.top), "skipped_lines": tally.skipped + review.malformed}
        if args.export:
            rows = review.to_judge(args.export_limit)
            result["exported"] = judgments.add_queries(args.export, rows)
            say(f"Queries added to {args.export}: {result['exported']}. Fill in document_id, then run eval.")
            if not rows and any(found["searches"] for found in result["lists"].values()):
                say("Only queries whose text was logged can be exported: see TWINRANK_LOG_QUERY_TEXT.")
    if args.json:
        print_json(result)
    else:
        _show(result)
    return 0


def _name(entry: Json) -> str:
    if entry["query"]:
        return one_line(entry["query"], 120)
    shape = entry["shape"]
    return one_line(
        f"hash {entry['query_hash'] or 'unknown'} (words: {shape.get('words')}, {shape.get('kind')})"
    )


def _notes(entry: Json) -> Iterator[str]:
    if "reason" in entry:
        yield entry["reason"]
    if entry["filter_keys"]:
        yield f"filter on {', '.join(map(str, entry['filter_keys']))}"
    for click in entry.get("clicks", ()):
        legs = f"dense {click['dense_rank'] or '-'}, BM25 {click['bm25_rank'] or '-'}"
        yield f"{click['count']} × {click['id']} at rank {click['rank']} ({legs})"


def _show(result: Json) -> None:
    out, clicks = console(), result["clicks"]
    out.print(
        f"Searches: {result['searches']:,}. Distinct queries: {result['queries']:,}."
        f" Clicks: {clicks['total']:,}. Other lines skipped: {result['skipped_lines']:,}."
    )
    if not result["searches"]:
        return
    out.print(one_line(f"From {result['first']} to {result['last']}"))
    for name, found in result["lists"].items():
        title = TITLES[name].format(far=result["far"])
        if name in ("no_click", "deep_click") and not clicks["total"]:
            out.print(
                f"\n{title}: unknown, as no click was logged; send clicks to POST /feedback", style="bold"
            )
            continue
        share = found["searches"] / result["searches"]
        out.print(f"\n{title}: {found['searches']:,} ({share:.1%} of searches)", style="bold")
        rows = [
            (
                "\n".join([_name(entry), *(f"  {one_line(note, 120)}" for note in _notes(entry))]),
                f"{entry['searches']:,} of {entry['all_searches']:,}",
                one_line(entry["query_id"]),
            )
            for entry in found["top"]
        ]
        if rows:
            out.print(table(("query", "searches", "latest query id"), rows))
        if found["queries"] > len(rows):
            out.print(f"and {found['queries'] - len(rows):,} more; raise --top to see them")
    if clicks["total"]:
        legs = clicks["found_by"]
        out.print("\nWhich leg found the clicked results, where both ran", style="bold")
        out.print(f"Dense only: {legs['dense_only']:,}. BM25 only: {legs['bm25_only']:,}.")
        out.print(
            f"Both: {legs['both']:,} (dense ranked {legs['dense_higher']:,} higher,"
            f" BM25 {legs['bm25_higher']:,})."
        )
        out.print(f"Clicks that match no hit of a search in these logs: {clicks['unmatched']:,}.")
