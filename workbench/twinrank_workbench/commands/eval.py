"""Score dense, BM25 and fused ranking on judged queries, through the real search path.

twinrank eval judgments.csv --html report.html
twinrank eval path/to/scifact --no-split
twinrank eval --queries topics.txt --qrels qrels.txt --target stack:search --runs runs/
twinrank eval judgments.csv --k 60 --baseline before.json --fail-on-regression
"""

import argparse
import json
from pathlib import Path

from twinrank import contract, filters, ranking
from twinrank.errors import InvalidRequest
from twinrank_workbench import datasets, evaluate, evaluate_baseline, report, report_text, runs_trec
from twinrank_workbench.commands.search import add_ranking_arguments, ranking_fields
from twinrank_workbench.report_text import at_least
from twinrank_workbench.terminal import print_json, say


def _share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError("must be from 0 to 1")
    return float(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    datasets.add_arguments(parser)
    add_ranking_arguments(parser)
    add = parser.add_argument_group("results").add_argument
    add("--html", type=Path, metavar="FILE", help="write a self-contained report with charts")
    add("--runs", type=Path, metavar="FOLDER", help="write a TREC run for each system, and the qrels")
    add("--save", type=Path, metavar="FILE", help="save this run, as a later --baseline")
    add("--top", type=at_least(0), default=3, metavar="N", help="wins and losses to print (default 3)")
    add(
        "--probe-depth",
        type=at_least(0),
        metavar="K",
        help="search again to this depth for missed documents (default 4 times the depth; 0 for never)",
    )
    add = parser.add_argument_group("comparing with a saved run").add_argument
    add("--baseline", type=Path, metavar="FILE", help="a run from --save or --json")
    add("--fail-on-regression", action="store_true", help="exit with 1 on a significant loss of nDCG@10")
    add(
        "--tolerance", type=_share, default=0.0, metavar="LOSS", help="let a loss up to this pass (default 0)"
    )
    add(
        "--min-scored",
        type=_share,
        default=0.95,
        metavar="SHARE",
        help="exit with 1 if fewer of the queries could be scored (default 0.95)",
    )


def _check_outputs(args: argparse.Namespace) -> None:
    """Before the searches, which cost time and money."""
    inputs = [path.resolve() for path in (args.dataset, args.queries, args.qrels) if path]
    for path in filter(None, (args.html, args.save, args.runs and args.runs / runs_trec.QRELS)):
        if path.is_dir() or path.resolve() in inputs:
            raise InvalidRequest(f"cannot write {path}: it is a folder, or one of the inputs")
        path.parent.mkdir(parents=True, exist_ok=True)


def run(args: argparse.Namespace) -> int:
    if args.fail_on_regression and not args.baseline:
        raise InvalidRequest("--fail-on-regression needs --baseline")
    _check_outputs(args)
    fields = ranking_fields(args)
    ranking.resolve(contract.parse(contract.SearchRequest, {**fields, "query": "any"}), None)
    filters.parse(args.filter)  # both refuse a wrong option now, not after minutes of indexing
    saved = args.baseline and evaluate_baseline.load(args.baseline)
    target, queries = datasets.prepare(args)
    result, rankings = evaluate.evaluate(target, queries, fields, args.probe_depth)
    result["dataset"] = (args.dataset or args.qrels).resolve().name
    result["settings"] |= datasets.settings(args, target)
    passed = result["scored"] >= args.min_scored * result["judged"]
    if saved:
        result["baseline"] = evaluate_baseline.compare(result, queries, saved)
    if args.fail_on_regression:
        result["gate"] = evaluate_baseline.gate(result, args.tolerance, args.min_scored)
        passed = result["gate"]["passed"]

    if args.runs:
        runs_trec.write(args.runs, queries, rankings)
    if args.html:
        args.html.write_text(report.page(result), encoding="utf-8")
        say(f"Wrote {args.html}")
    if args.save and not passed and saved and args.save.resolve() == args.baseline.resolve():
        say(f"Kept {args.save}: a failed run does not replace its baseline")
    elif args.save:
        args.save.write_text(json.dumps(result), encoding="utf-8")
    if args.json:
        print_json(result)
    else:
        report_text.show(result, args.top)
    for warning in report_text.warnings(result):
        say(f"warning: {warning}")
    if "gate" in result:
        say(report_text.verdict(result))
    return 0 if passed else 1
