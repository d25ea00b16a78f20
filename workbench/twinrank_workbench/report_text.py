"""An evaluation in words and tables, for the terminal. The HTML report shares the wording."""

import argparse
import json
from collections.abc import Callable, Iterable, Iterator, Sequence

from rich import box
from rich.table import Column, Table

from twinrank.models import LEGS, Json
from twinrank_workbench.terminal import console, one_line

METRIC_NAMES = {"ndcg@10": "nDCG@10", "recall@10": "recall@10", "recall@50": "recall@50", "mrr@10": "MRR@10"}
FATE_NAMES = {
    "top_10": "in the top 10",
    "outranked": "retrieved but outranked",
    "not_retrieved": "in neither list",
    "not_indexed": "not indexed",
}


def at_least(least: int) -> Callable[[str], int]:
    """An option's type."""

    def count(text: str) -> int:
        if not least <= int(text) <= 10**9:
            raise argparse.ArgumentTypeError(f"must be from {least} to {10**9:,}")
        return int(text)

    return count


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    """Only the first column wraps, so that figures and ids stay whole."""
    columns = [
        Column(headers[0], overflow="fold"),
        *(Column(name, justify="right", no_wrap=True) for name in headers[1:]),
    ]
    made = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in rows:
        made.add_row(*row)
    return made


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def signed(value: float) -> str:
    return f"{value:+z.3f}"


def interval(difference: Json) -> str:
    return f"{signed(difference['low'])} to {signed(difference['high'])}"


def p_value(difference: Json) -> str:
    return "<0.001" if difference["p"] < 0.001 else figure(difference["p"])


def setting(value: object) -> str:
    if value is None or value in ([], {}):
        return "none"
    if isinstance(value, float):
        return f"{value:.10g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def comparisons(result: Json) -> list[Json]:
    """The one with a baseline first, as that is what the run was for."""
    baseline = [result["baseline"]] if result.get("baseline", {}).get("compared") else []
    return [*baseline, *result["comparisons"]]


def headline(result: Json) -> str:
    better = max(LEGS, key=lambda leg: result["systems"][leg]["ndcg@10"])
    difference = next(row for row in result["comparisons"] if row["against"] == better)["metrics"]["ndcg@10"]
    verb = "beats" if difference["mean"] > 0 else "loses to"
    verb = verb if difference["significant"] else "cannot be told apart from"
    return (
        f"Hybrid {verb} the better leg, {better}:"
        f" {signed(difference['mean'])} nDCG@10 (95% interval {interval(difference)})."
    )


def losses(ceiling: Json) -> str:
    return (
        f"In their best order, the candidates would score {figure(ceiling['best_ndcg@10'])} nDCG@10."
        f" So ranking errors cost {figure(ceiling['lost_to_ranking'])}, and documents in neither list cost"
        f" {figure(ceiling['lost_to_retrieval'])}, which no fusion can recover."
    )


def verdict(result: Json) -> str:
    return f"Gate {'passed' if result['gate']['passed'] else 'FAILED'}: {result['gate']['reason']}"


def warnings(result: Json) -> Iterator[str]:
    if left_out := result["left_out"]:
        yield (
            f"{len(left_out)} of {result['judged']} queries were left out, not scored, as their searches"
            f" kept failing. The first is {one_line(left_out[0]['query'], 60)!r}:"
            f" {one_line(left_out[0]['reason'])}"
        )
    if missing := result["missing_ids"]:
        some = ", ".join(repr(one_line(id, 60)) for id in missing[:3])
        yield f"Judged ids missing from the index: {len(missing)}, such as {some}. They score as misses."
    if missing is None:
        yield "An attached index cannot say which judged ids it lacks; they count as in neither list."
    if failed := result["ceiling"]["failed_probes"]:
        yield f"{failed} deeper searches failed, so the ceiling beyond the depth may be higher than shown."
    if baseline := result.get("baseline"):
        if baseline["confounded"]:
            names = one_line(", ".join(baseline["changed_settings"]))
            yield f"More than one setting differs from the baseline ({names}): change one at a time."
        if baseline["compared"] < max(baseline["saved"], result["scored"]):
            yield (
                f"Only {baseline['compared']} queries were scored in both runs with the same judgments;"
                f" the baseline has {baseline['saved']} and this run {result['scored']}."
            )


def _marked(difference: Json) -> str:
    return signed(difference["mean"]) + ("*" if difference["significant"] else " ")


def _sections(result: Json, top: int) -> Iterator[tuple[str, Table | str]]:
    systems, ceiling = result["systems"], result["ceiling"]
    rows = [
        [
            name,
            *(figure(row[metric]) for metric in METRIC_NAMES),
            f"{row['p50_ms']:.1f}",
            f"{row['p95_ms']:.1f}",
        ]
        for name, row in systems.items()
    ]
    title = f"{one_line(result['dataset'])}: {result['scored']:,} of {result['judged']:,} queries scored"
    yield title, table(("system", *METRIC_NAMES.values(), "p50 ms", "p95 ms"), rows)
    yield "", headline(result)

    if "baseline" in result:
        changes = [
            one_line(f"{name}: {setting(change['before'])} -> {setting(change['after'])}", 600)
            for name, change in result["baseline"]["changed_settings"].items()
        ]
        yield "Settings that differ from the baseline", "\n".join(changes) or "None."

    rows = [
        [f"{row['system']} vs {row['against']}", _marked(main), interval(main), p_value(main)]
        + [str(main[count]) for count in ("wins", "losses", "ties")]
        for row in comparisons(result)
        for main in [row["metrics"]["ndcg@10"]]
    ]
    headers = ("", "change", "95% interval", "p", "won", "lost", "tied")
    yield "Differences in nDCG@10 (paired t-test; * is p < 0.05)", table(headers, rows)

    shown = [name for name in ("dense", "bm25", "rrf", "hybrid") if name in systems]
    others = shown[:-1]
    rows = [
        [one_line(kind, 30), str(row["queries"])]
        + [figure(row["systems"][name]["ndcg@10"]) for name in shown]
        + [_marked(row["hybrid_against"][name]) for name in others]
        for kind, row in result["kinds"].items()
    ]
    yield "nDCG@10 by kind", table(("kind", "queries", *shown, *(f"vs {name}" for name in others)), rows)

    fates = ", ".join(f"{count:,} {FATE_NAMES[fate]}" for fate, count in ceiling["relevant"].items())
    yield f"Candidate ceiling at depth {ceiling['depth']}", f"Relevant documents: {fates}.\n{losses(ceiling)}"
    rows = [
        [str(row["depth"]), *(figure(row[name]) for name in (*LEGS, "either", "best_ndcg@10"))]
        for row in ceiling["by_depth"]
        if row["depth"] >= min(10, ceiling["depth"])
    ]
    yield "", table(("depth", "dense recall", "bm25 recall", "either", "best nDCG@10"), rows)

    for row in comparisons(result):
        listed = [*row["wins"][:top], *row["losses"][:top]]
        if listed and row["system"] == "hybrid" and row["against"] != "minmax":
            rows = [
                [one_line(query["query"], 110), figure(query["ours"]), figure(query["theirs"])]
                for query in listed
            ]
            title = f"Largest wins and losses against {row['against']}"
            yield title, table(("query", "hybrid", row["against"]), rows)


def show(result: Json, top: int) -> None:
    out = console()
    for number, (title, body) in enumerate(_sections(result, top)):
        if number:
            out.print()
        if title:
            out.print(title, style="bold")
        out.print(body)
