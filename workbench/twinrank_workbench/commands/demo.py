"""Index a small help centre, and show what each leg finds alone and what fusion finds.

twinrank demo
"""

import argparse
import json
import shlex
from pathlib import Path

from twinrank.errors import TwinrankError
from twinrank.models import Json
from twinrank_workbench.render import hits_table
from twinrank_workbench.targets import DEMO_FOLDER, Target, open_target
from twinrank_workbench.terminal import console, print_json, say

SAMPLE = Path(__file__).parents[1] / "sample"
SHOWN = 3
MODES = {"dense": "dense", "bm25": "BM25", "hybrid": "fused"}
QUERIES = (
    ("A part number, which means nothing to an embedding", "7741", "rain-gauge"),
    ("No word in common with the answer", "cannot remember my login", "password"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(target=DEMO_FOLDER)


def run(args: argparse.Namespace) -> int:
    target = open_target(args.target, create=True)
    say(f"Indexing the sample into {target.name}. The first run downloads the embedding model (90 MB).")
    _index(target)
    results = [_compare(target, *case) for case in QUERIES]
    if args.json:
        print_json({"target": target.name, "searches": results})
        return 0
    out = console()
    for result in results:
        out.print(f'\n{result["shows"]}: "{result["query"]}"', style="bold")
        ranks = (
            f"{MODES[mode]} {f'#{rank}' if rank else 'misses it'}" for mode, rank in result["ranks"].items()
        )
        out.print(f"The answer is {result['answer']}: {', '.join(ranks)}\n")
        out.print(hits_table(result["reply"]["hits"]))
    out.print(
        f"\nNext, with TWINRANK_TARGET={shlex.quote(target.name)} in the environment:\n"
        '  twinrank search "how long does a refund take?"\n'
        '  twinrank why "return a broken station and get my money back" damaged\n'
        "  twinrank serve\n"
        f"  twinrank eval {shlex.quote(str(SAMPLE / 'judgments.csv'))}",
        soft_wrap=True,
    )
    return 0


def _index(target: Target) -> None:
    documents = [
        json.loads(line) for line in (SAMPLE / "corpus.jsonl").read_text(encoding="utf-8").splitlines()
    ]
    report = target.finish({"operation": "index", "documents": documents})
    if report["problems"]:
        raise TwinrankError(f"the sample did not load: {report['problems'][0]['message']}")


def _compare(target: Target, shows: str, query: str, answer: str) -> Json:
    """Where each mode ranks the answer, among the hits that a page would show."""
    replies = {mode: target.call({"query": query, "mode": mode, "limit": SHOWN}) for mode in MODES}
    ranks = {
        mode: next((hit["rank"] for hit in reply["hits"] if hit["document_id"] == answer), None)
        for mode, reply in replies.items()
    }
    return {"shows": shows, "query": query, "answer": answer, "ranks": ranks, "reply": replies["hybrid"]}
