"""Ranking quality on BEIR folders, through the code of `twinrank eval` and `twinrank tune`, beside peers.

python -m benchmarks.quality data/scifact data/cranfield
python -m benchmarks.quality data/scifact --target aws --quickwit-url http://127.0.0.1:7280 --skip peers

With --target aws, the S3 Vectors, DynamoDB and Quickwit adapters talk to loopback stand-ins, or to a
real Quickwit. The local model embeds in both cases, so that chunks and vectors are the same.
The first run embeds every corpus, which takes minutes for each; later runs read the cache.
"""

import argparse
import os
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import urllib3

from benchmarks.quality_data import Collection, parser, print_table
from benchmarks.quality_peers import PEERS
from standins import Backends
from twinrank.catalog import Catalog
from twinrank.ranklog import RankLog
from twinrank.settings import Settings
from twinrank.wiring import aws_stores
from twinrank_workbench import evaluate, indexing, tune
from twinrank_workbench.embedded.engine import open_stores
from twinrank_workbench.runs import MAIN
from twinrank_workbench.targets import LocalTarget
from twinrank_workbench.tune_methods import METHODS

ROWS = {"dense": "dense only", "bm25": "BM25 only", "minmax": "min-max blend", "hybrid": "twinrank, default"}


@contextmanager
def empty_target(args):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        log = RankLog.to_file(folder / "ranks.jsonl", query_text=False)
        if args.target == "embedded":
            yield LocalTarget(open_stores(folder, args.embedder), Settings(), log, folder)
            return
        with Backends(quickwit_url=args.quickwit_url) as backends:
            os.environ.update(backends.environment(), TWINRANK_DEADLINE_MS="30000")
            settings = Settings.from_environment()
            stores = replace(aws_stores(settings), embedder=args.embedder)
            try:
                yield LocalTarget(stores, settings, log)
            finally:
                if layout := Catalog(stores.table).layout():
                    stores.lexical.drop(layout.read_index.name)


def wait_for_merges(url, index):
    """Quickwit scores each split by its own statistics, so the figures are of a settled index."""
    for _ in range(300):
        if (
            urllib3.request("GET", f"{url}/api/v1/indexes/{index}/describe").json()["num_published_splits"]
            == 1
        ):
            return
        time.sleep(1)
    sys.exit(f"Quickwit has not merged {index} into one split")


def ours(collection, args):
    with empty_target(args) as target:
        options = argparse.Namespace(language=args.language, no_split=False)
        if problems := indexing.index_paths(target, [collection.corpus], options)["problems"]:
            print(f"{collection.folder.name}: not indexed: {problems}", file=sys.stderr)
        if args.quickwit_url:
            wait_for_merges(args.quickwit_url, Catalog(target.stores.table).layout().read_index.name)
        result, _ = evaluate.evaluate(target, collection.queries, {}, probe_depth=0)
        if result["left_out"]:
            sys.exit(f"searches failed, so the rows would not compare: {result['left_out'][0]}")
        column = {label: result["systems"][system][MAIN] for system, label in ROWS.items()}
        if "tune" not in args.skip:
            tuned = tune.tune(target, collection.queries, "tuned", list(METHODS), {})
            column["twinrank, tuned (unseen queries)"] = tuned["systems"]["tuned"][MAIN]
            gains = {method: round(gain["mean"], 3) for method, gain in tuned["methods"].items()}
            print(collection.folder.name, tuned["method"], gains, tuned["confirmation"], file=sys.stderr)
        return column


def theirs(collection):
    chunks = collection.chunks()
    texts = collection.inputs(chunks)
    asked = [query.text for query in collection.queries]
    queries = list(zip(asked, collection.vectors(asked), strict=True))
    vectors = collection.vectors(texts)
    return {name: collection.ndcg(chunks, peer(texts, vectors, queries)) for name, peer in PEERS.items()}


def main():
    options = parser(__doc__)
    options.add_argument("--target", choices=["embedded", "aws"], default="embedded")
    options.add_argument("--quickwit-url", help="a real server, for --target aws")
    options.add_argument("--language", default="")
    options.add_argument("--skip", nargs="+", choices=["peers", "tune"], default=[])
    args = options.parse_args()
    columns = {}
    for folder in args.folders:
        collection = Collection(folder, args.embedder)
        peers = {} if "peers" in args.skip else theirs(collection)
        columns[folder.name] = peers | ours(collection, args)
        print(folder.name, columns[folder.name], file=sys.stderr)
    print_table(columns)


if __name__ == "__main__":
    main()
