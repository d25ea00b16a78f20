"""Find better ranking settings on judged queries, and save them as a profile.

twinrank tune judgments.csv --name support
twinrank tune path/to/scifact
twinrank tune judgments.csv --target stack:search --methods fusion routes
"""

import argparse
import json
import shlex
from pathlib import Path

from twinrank import contract, filters, profiles
from twinrank.models import Json
from twinrank_workbench import datasets, tune
from twinrank_workbench.commands.search import json_object
from twinrank_workbench.runs import MAIN, METRICS
from twinrank_workbench.terminal import console, print_json, say
from twinrank_workbench.tune_methods import METHODS

KEPT_BY_HAND = {"boosts", "recency", "rerank", "rerank_depth"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    datasets.add_arguments(parser)
    add = parser.add_argument
    add("--name", default="tuned", help="of the profile (default: tuned)")
    add("--methods", nargs="+", choices=METHODS, default=list(METHODS), help="which to try (default: all)")
    add("--filter", type=json_object, metavar="JSON", help="a filter for every search")


def run(args: argparse.Namespace) -> int:
    contract.parse(profiles.Profile, {"name": args.name, "model": ""})
    filters.parse(args.filter)
    target, queries = datasets.prepare(args)
    path = target.profiles / f"{args.name}.json"
    # Tuning again replaces what tuning found, and keeps what a person added.
    earlier = profiles.load(str(target.profiles), args.name) if path.exists() else None
    kept = earlier.model_dump(include=KEPT_BY_HAND, exclude_unset=True) if earlier else {}

    result = tune.tune(target, queries, args.name, args.methods, {"filter": args.filter})
    if result["profile"]:
        result["profile"] |= kept
        _save(result["profile"], path)
    result["path"] = str(path) if result["profile"] else None
    if args.json:
        print_json(result)
    else:
        _show(result)
    if result["left_out"]:
        say(f"warning: queries left out, as their searches failed: {len(result['left_out'])}")
    if result["missing_ids"]:
        say(f"warning: judged ids that the index lacks: {len(result['missing_ids'])}")
    if result["profile"]:
        where = f" --target {shlex.quote(target.name)}" if target.stores else ""
        then = "Try" if target.stores else "Deploy the stack again, then try"
        say(f"Saved {path}. {then}: twinrank search QUERY --profile {args.name}{where}")
    elif result["confirmation"]:
        say("Nothing was saved: real searches did worse than expected. Did the index change meanwhile?")
        return 1
    else:
        say("The defaults stay: no gain was more than noise." + (f" {path} is unchanged." if earlier else ""))
    return 0


def _save(profile: Json, path: Path) -> None:
    """Whole or not at all, as a running server may read it at any time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(profile, indent=2) + "\n", encoding="utf-8")
    draft.replace(path)


def _show(result: Json) -> None:
    from rich.table import Table

    out = console()
    systems = Table("system", *METRICS, title=f"{result['scored']} queries", box=None, title_justify="left")
    for system, scores in result["systems"].items():
        label = "tuned, on unseen queries" if system == "tuned" else system
        systems.add_row(label, *(f"{scores[metric]:.3f}" for metric in METRICS))
    methods = Table("method", f"gain in {MAIN}", "95% interval", "", box=None)
    for method, gain in result["methods"].items():
        interval = f"{gain['low']:+.3f} to {gain['high']:+.3f}"
        methods.add_row(
            method, f"{gain['mean']:+.3f}", interval, "chosen" if method == result["method"] else ""
        )
    out.print(systems, "", methods)
    if confirmation := result["confirmation"]:
        out.print(
            f"\nOn the queries that it learned from, real searches scored {confirmation['measured']:.3f}; "
            f"{confirmation['expected']:.3f} was expected."
        )
