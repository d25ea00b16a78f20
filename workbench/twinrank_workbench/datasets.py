"""The DATASET argument of `eval` and `tune`: its judged queries, and the target that they run on."""

import argparse
import hashlib
import json
import os
from pathlib import Path

from twinrank import analysis, chunking
from twinrank.errors import InvalidRequest
from twinrank.models import Json
from twinrank_workbench import indexing, judgments, judgments_trec
from twinrank_workbench.judgments import JudgedQuery
from twinrank_workbench.targets import Target, open_target
from twinrank_workbench.terminal import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "dataset", nargs="?", type=Path, metavar="DATASET", help="a BEIR folder, or a CSV of judgments"
    )
    parser.add_argument("--queries", type=Path, metavar="FILE", help="TREC topics, TSV or JSONL")
    parser.add_argument("--qrels", type=Path, metavar="FILE", help="TREC or BEIR qrels")
    indexing.add_arguments(parser)


def prepare(args: argparse.Namespace) -> tuple[Target, list[JudgedQuery]]:
    """The target, and the queries that have a relevant document. Bad files fail before any indexing."""
    queries = read(args.dataset, args.queries, args.qrels)
    judged = [query for query in queries if query.relevant]
    if not judged:
        raise InvalidRequest(f"{args.qrels or args.dataset}: no query has a relevant document")
    if len(judged) < len(queries):
        say(f"Queries passed over, as they have no relevant document: {len(queries) - len(judged)}")
    if _indexes_itself(args):
        return _indexed(_first(args.dataset, "corpus.jsonl"), args), judged
    if _index_options(args):
        raise InvalidRequest("options for indexing apply only to a BEIR folder with no --target")
    return open_target(args.target), judged


def settings(args: argparse.Namespace, target: Target) -> Json:
    """What a saved run must record of the index, beside what a search says of itself."""
    return {"split": not args.no_split} if _indexes_itself(args) else {"target": target.name}


def _indexes_itself(args: argparse.Namespace) -> bool:
    return bool(args.target is None and args.dataset and args.dataset.is_dir())


def read(dataset: Path | None, queries: Path | None = None, qrels: Path | None = None) -> list[JudgedQuery]:
    if dataset and dataset.is_dir():
        return judgments_trec.read(
            queries or _first(dataset, "queries.jsonl"),
            qrels or _first(dataset, "qrels/test.tsv", "qrels/dev.tsv", "qrels.tsv"),
        )
    if dataset and not (queries or qrels):
        return judgments.read(dataset)
    if queries and qrels and not dataset:
        return judgments_trec.read(queries, qrels)
    raise InvalidRequest("give a BEIR folder, a CSV of judgments, or both --queries and --qrels")


def _first(folder: Path, *names: str) -> Path:
    for path in (folder / f"{name}{suffix}" for name in names for suffix in ("", ".gz")):
        if path.is_file():
            return path
    raise InvalidRequest(f"{folder} is not a BEIR folder: it has no {names[0]}")


def _index_options(args: argparse.Namespace) -> Json:
    """Those that differ from their defaults."""
    parser = argparse.ArgumentParser()
    indexing.add_arguments(parser)
    defaults = vars(parser.parse_args([]))
    return {name: getattr(args, name) for name, value in defaults.items() if getattr(args, name) != value}


def index_folder(corpus: Path, args: argparse.Namespace) -> Path:
    """A folder in the user's cache for this corpus and all that shapes its index."""
    corpus = corpus.resolve()
    environment = [os.environ.get(f"TWINRANK_{name}", "") for name in ("LOCAL_MODEL", "LANGUAGE")]
    identity = [corpus, _index_options(args), environment, analysis.VERSION, chunking.VERSION]
    digest = hashlib.sha256(json.dumps(identity, default=str).encode()).hexdigest()[:12]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "twinrank" / "datasets" / f"{corpus.parent.name[:100]}-{digest}"


def _indexed(corpus: Path, args: argparse.Namespace) -> Target:
    folder = index_folder(corpus, args)
    target = open_target(str(folder), create=True)
    with corpus.open("rb") as file:
        finished = folder / f"indexed-{hashlib.file_digest(file, 'sha256').hexdigest()}"
    if finished.exists():
        say(f"Using the index in {folder}")
        return target
    say(f"Indexing {corpus} into {folder}, which is kept for the next run")
    for earlier in folder.glob("indexed-*"):
        earlier.unlink()
    report = indexing.index_paths(target, [corpus], args)
    indexing.show_problems(report)
    if not report["problems"]:
        finished.touch()
    return target
