"""Search replies as tables for a terminal."""

from collections.abc import Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from twinrank.models import LEGS, Json
from twinrank_workbench.terminal import console, one_line, say

LEG_NAMES = {"dense": "dense", "bm25": "BM25"}


def query_terms(explain: Json) -> tuple[list[str], list[str]]:
    """The terms of the query's words, and those that BM25 also tries by running two words together."""
    body, title, pairs = (
        [term["text"] for term in explain["terms"] if term["field"] == field]
        for field in ("body", "title", "pairs")
    )
    joined = [term for term in body if term in pairs and term not in title]
    return [term for term in body if term not in joined], joined


def show_reply(reply: Json) -> None:
    out = console()
    if reply["hits"]:
        out.print(hits_table(reply["hits"]))
    else:
        say("No hits.")
    if explain := reply.get("explain"):
        terms = " ".join(query_terms(explain)[0])
        settings = ", ".join(f"{name} {value}" for name, value in explain["settings"].items() if value)
        out.print(f"\nTerms: {one_line(terms, 1000) or '(none)'}\nSettings: {one_line(settings, 1000)}")
        for leg in LEGS:
            out.print(list_table(LEG_NAMES[leg], explain[leg]))
    show_status(reply)


def show_status(reply: Json) -> None:
    reports = {LEG_NAMES[leg]: report for leg, report in reply["legs"].items()}
    if "rerank" in reply:
        reports["rerank"] = reply["rerank"]
    parts = [
        f"{name} {report['count']} in {report['ms']:.0f} ms"
        if report["status"] == "ok"
        else f"{name} {report['status']}"
        for name, report in reports.items()
    ]
    say(" · ".join([*parts, f"query id {reply['query_id']}"]))
    for name, report in reports.items():
        if "reason" in report:
            say(f"Degraded ({name}): {report['reason']}")
    for notice in reply.get("notices", []):
        say(notice["message"])


def hits_table(hits: Sequence[Json]) -> Table:
    moved = any("fused_rank" in hit for hit in hits)
    table = _table("#", "score", "dense", "BM25", *(["fused"] if moved else []))
    for hit in hits:
        ranks = [
            hit["dense_rank"],
            hit["bm25_rank"],
            *([hit.get("fused_rank", hit["rank"])] if moved else []),
        ]
        passage = _passage(hit)
        if moves := hit.get("moves"):
            passage.append(
                "\n" + ", ".join(f"{step} {amount:+.3g}" for step, amount in moves.items()), "italic"
            )
        table.add_row(str(hit["rank"]), f"{hit['score']:.4f}", *(str(rank or "–") for rank in ranks), passage)
    return table


def list_table(title: str, entries: Sequence[Json]) -> Table:
    """One leg's list, with its raw scores."""
    table = _table(title, "score")
    for entry in entries:
        table.add_row(
            str(entry["rank"]), f"{entry['score']:.4f}", one_line(f"{entry['id']}  {entry['title']}", 100)
        )
    return table


def _table(*numbers: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in numbers:
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("chunk", overflow="fold")
    return table


def _passage(hit: Json) -> Text:
    source = f"  {one_line(hit['source'])}" if hit["source"] not in ("", hit["document_id"]) else ""
    title = f"  {one_line(hit['title'], 80)}" if hit["title"] else ""
    return Text.assemble(
        (one_line(hit["id"]), "bold"), title, (source, "dim"), "\n", (one_line(hit["text"], 140), "dim")
    )
