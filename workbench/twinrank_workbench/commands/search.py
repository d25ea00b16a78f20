"""Run one query, and show each hit with its rank in both legs.

twinrank search "how do I rotate a key?"
twinrank search ERR_CONN_RESET --filter '{"year": {"$gte": 2026}}' --explain --json
"""

import argparse
from typing import Any

from twinrank.api import parse_body
from twinrank.errors import InvalidRequest
from twinrank.models import Json
from twinrank_workbench.terminal import print_json

RANKING = ("depth", "k", "weights", "filter", "per_document", "profile", "boosts", "recency", "rerank")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", nargs="+", help="plain text; put -- before one that starts with a dash")
    parser.add_argument("--mode", choices=("hybrid", "dense", "bm25"), default="hybrid")
    parser.add_argument("--limit", type=int, default=10, help="hits to show (default 10)")
    parser.add_argument("--offset", type=int, default=0, help="hits to skip")
    parser.add_argument("--explain", action="store_true", help="also show both input lists")
    add_ranking_arguments(parser)


def add_ranking_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("ranking")
    group.add_argument("--depth", type=int, help="candidates from each leg")
    group.add_argument("--k", type=float, help="the constant in weight / (k + rank)")
    group.add_argument("--weights", type=_weights, metavar="dense=W,bm25=W", help="or the same as JSON")
    group.add_argument("--filter", type=json_object, metavar="JSON", help="with S3 Vectors' operators")
    group.add_argument("--per-document", type=int, metavar="N", help="the most chunks from one document")
    group.add_argument("--profile", metavar="NAME", help="a profile that `tune` saved")
    group.add_argument(
        "--boost",
        type=json_object,
        action="append",
        dest="boosts",
        metavar="JSON",
        help='{"filter": {...}, "factor": 2}',
    )
    group.add_argument(
        "--recency", type=json_object, metavar="JSON", help='{"key": "updated", "half_life_days": 30}'
    )
    group.add_argument("--rerank", action=argparse.BooleanOptionalAction, help="use the reranking model")


def ranking_fields(args: argparse.Namespace) -> Json:
    """The request fields for the ranking options that were given."""
    return {name: getattr(args, name) for name in RANKING if getattr(args, name) is not None}


def run(args: argparse.Namespace) -> int:
    from twinrank_workbench.targets import open_target

    request = {name: getattr(args, name) for name in ("mode", "limit", "offset", "explain")}
    reply = open_target(args.target).call({"query": " ".join(args.query), **request, **ranking_fields(args)})
    if args.json:
        print_json(reply)
    else:
        from twinrank_workbench.render import show_reply

        show_reply(reply)
    return 0


def json_object(text: str) -> Any:
    try:
        return parse_body(text.encode(errors="surrogateescape"))
    except InvalidRequest as error:
        problem = str(error).removeprefix("body: ").removeprefix("request: ")
        raise argparse.ArgumentTypeError(f"{problem}; give one JSON object, in single quotes") from None


def _weights(text: str) -> Any:
    if text.lstrip().startswith("{"):
        return json_object(text)
    try:
        return {name.strip(): float(weight) for name, weight in (pair.split("=") for pair in text.split(","))}
    except ValueError:
        raise argparse.ArgumentTypeError("must be like dense=1,bm25=2") from None
