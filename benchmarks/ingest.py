"""Ingest on the AWS path: speed beside langchain-aws, the cost of an unchanged run, and memory.

    python -m benchmarks.ingest [--chunks 3000] [--peer-chunks 400] [--memory 10000 100000]

The services are stand-ins in another process, and each measurement has a fresh process too.
Every document is one chunk of about 1 KB, and twinrank reads them from one JSONL file.
"""

import argparse
import json
import multiprocessing
import os
import re
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path

# Memory depends on what is under way, not on the model, and this one takes 96 texts in a call.
QUICK_MODEL = {"TWINRANK_EMBEDDING_MODEL": "cohere.embed-v4:0", "TWINRANK_EMBEDDING_DIMENSION": "256"}


def prepare(path: Path, chunks: int, timed: bool) -> dict[str, str]:
    """In the services' process: write a corpus, and return the settings of empty stores."""
    from benchmarks.latency_backends import backends, behave, embed, texts
    from standins.quickwit_index import Index

    with path.open("w") as file:
        for number, text in enumerate(islice(texts(125, seed=1), chunks)):
            print(json.dumps({"id": f"doc-{number}", "text": text, "metadata": {"n": number}}), file=file)
    behave(delays=timed)
    backends().bedrock.service.embed = embed if timed else lambda batch: embed(batch)[:, :256]
    if not timed:
        Index.add = lambda *_: None  # nothing is searched, and its postings would take gigabytes
    return backends().environment() | ({} if timed else QUICK_MODEL)


def embedding_calls() -> int:
    from benchmarks.latency_backends import backends

    return backends().bedrock.calls


def ours(environment: dict[str, str], path: Path) -> tuple[float, float]:
    """Seconds to write both stores and the catalog, and this process's peak memory in MB."""
    os.environ.update(environment)
    from twinrank.ingest import Ingest
    from twinrank.settings import Settings
    from twinrank.wiring import aws_stores
    from twinrank_workbench.folders import LocalFile

    ingest = Ingest(aws_stores(Settings.from_environment(environment)))
    ingest.setup()
    start = time.perf_counter()
    report = ingest.sync([LocalFile(path, path.name, path.name)])
    seconds = time.perf_counter() - start
    with path.open() as file:
        if report.problems or report.chunks + report.unchanged != sum(1 for _ in file):
            raise RuntimeError(f"the run did not load every chunk: {report.problems[:3]}")
    return seconds, peak_megabytes()


def peer(environment: dict[str, str], path: Path) -> float:
    """Seconds for `add_documents`, which fills the vector index alone."""
    os.environ.update(environment)
    from langchain_aws import BedrockEmbeddings
    from langchain_aws.vectorstores import AmazonS3Vectors
    from langchain_core.documents import Document

    rows = map(json.loads, path.read_text().splitlines())
    first, *documents = [Document(row["text"], id=row["id"], metadata=row["metadata"]) for row in rows]
    embeddings = BedrockEmbeddings(model_id="amazon.titan-embed-text-v2:0")
    store = AmazonS3Vectors(vector_bucket_name="twinrank", index_name="peer", embedding=embeddings)
    store.client.create_vector_bucket(vectorBucketName="twinrank")
    store.add_documents([first])  # creating the index is not timed, for either side
    start = time.perf_counter()
    store.add_documents(documents)
    return time.perf_counter() - start


def peak_megabytes() -> float:
    if sys.platform == "linux":  # there, getrusage may give the peak of the process that started this one
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def apart(function, *arguments):
    with process() as pool:
        return pool.submit(function, *arguments).result()


def speed(path: Path, chunks: int, peer_chunks: int) -> None:
    with process() as services:

        def row(name, count, measure, baseline=None):
            before = services.submit(embedding_calls).result()
            rate = count / measure()
            calls = services.submit(embedding_calls).result() - before
            print(
                f"| {name} | {count:,} | {rate:,.1f} | {rate / (baseline or rate):.1f}x | {calls:,} |",
                flush=True,
            )
            return rate

        print("| Writer | Chunks | Chunks a second | Against the peer | Embedding calls |")
        print("|---|--:|--:|--:|--:|")
        environment = services.submit(prepare, path, peer_chunks + 1, True).result()
        baseline = row("langchain-aws `add_documents`", peer_chunks, lambda: apart(peer, environment, path))
        environment = services.submit(prepare, path, chunks, True).result()
        for name in ("twinrank", "twinrank, unchanged"):
            row(name, chunks, lambda: apart(ours, environment, path)[0], baseline)


def memory(path: Path, sizes: list[int]) -> None:
    print("\n| Chunks | Peak memory, MB |\n|--:|--:|")
    for size in sizes:
        with process() as services:
            environment = services.submit(prepare, path, size, False).result()
            print(f"| {size:,} | {apart(ours, environment, path)[1]:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--chunks", type=int, default=3000)
    parser.add_argument("--peer-chunks", type=int, default=400, help="it is serial, so its rate is steady")
    parser.add_argument("--memory", type=int, nargs="*", default=[10_000, 100_000], metavar="CHUNKS")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        speed(Path(folder, "corpus.jsonl"), args.chunks, args.peer_chunks)
        memory(Path(folder, "corpus.jsonl"), args.memory)


if __name__ == "__main__":
    main()
