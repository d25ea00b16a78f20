"""Checks a set of stores, and says how to fix each fault. It writes nothing, and survives any backend."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from twinrank import calls, drift, reindex
from twinrank.catalog import Catalog, check_model
from twinrank.errors import BackendUnavailable, Misconfigured, TwinrankError
from twinrank.models import Finding, Layout
from twinrank.ports import Stores

CHECK_SECONDS = 10
DRIFT_SECONDS = 90
_START = "Index something with `twinrank index PATH`, or for an attached index run `twinrank reindex`."
_PERMISSIONS = {
    "bedrock-runtime": "bedrock:InvokeModel on the model, and on its inference profile if it has one",
    "bedrock-agent-runtime": "bedrock:Rerank, and bedrock:InvokeModel on the reranking model",
    "dynamodb": "dynamodb:BatchGetItem, Query and Scan on the catalog table",
    "s3vectors": "s3vectors:GetVectors and ListVectors on the index",
    "cloudformation": "cloudformation:DescribeStacks on the stack",
    "lambda": "lambda:InvokeFunction on the stack's two functions",
}


def examine(stores: Stores) -> list[Finding]:
    catalog = Catalog(stores.table)
    layouts: list[Layout] = []
    findings = [
        *_guarded("catalog", partial(_catalog, stores, catalog, layouts)),
        *_guarded("embedder", partial(_embedder, stores), CHECK_SECONDS if stores.remote else DRIFT_SECONDS),
        *_guarded("vector index", partial(stores.dense.check, stores.embedder.dimension)),
        *_guarded("reranker", partial(_reranker, stores)),
    ]
    index = layouts[0].read_index.name if layouts else stores.lexical.prefix
    findings += _guarded("BM25 index", partial(stores.lexical.check, index))
    if layouts:
        findings += _guarded("drift", partial(drift.examine, stores, catalog, layouts[0]), DRIFT_SECONDS)
        findings += _guarded("upkeep", partial(_upkeep, stores, catalog))
    return findings


def failure(check: str, error: Exception) -> Finding:
    if isinstance(error, BackendUnavailable):
        return Finding(check, False, f"{error} {error.detail}".strip(), _fix(error))
    if isinstance(error, TwinrankError):
        return Finding(
            check, False, str(error), "Do as the message says; docs/settings.md lists the settings."
        )
    fix = "Check that the address or folder is the right one, and that its files are whole."
    return Finding(check, False, f"unexpected {type(error).__name__}: {error}", fix)


def _guarded(
    check: str, run: Callable[[], Iterable[Finding]], seconds: float = CHECK_SECONDS
) -> list[Finding]:
    findings: list[Finding] = []
    try:
        with calls.deadline(seconds):
            findings.extend(run())
    except Exception as error:  # whatever broke, the other checks still have something to say
        findings.append(failure(check, error))
    return findings


def _fix(error: BackendUnavailable) -> str:
    if re.search("ExpiredToken|UnrecognizedClient|InvalidClientToken|Signature", error.reason):
        return "Renew the AWS credentials, and check AWS_PROFILE."
    if re.search("AccessDenied|HTTP 40[13]", error.reason):
        return f"Allow {_PERMISSIONS.get(error.backend, f'this role to call {error.backend}')}."
    if re.search("NotFound|Validation|HTTP 404", error.reason):
        return f"Check its name, and that it exists in this region (AWS_REGION). For a new set-up: {_START}"
    if re.search("Throttl|Throughput|Quota|HTTP 429", error.reason):
        return "Raise the service's quota, or lower TWINRANK_EMBEDDING_CONCURRENCY."
    return (
        f"Check that {error.backend} is up and can be reached. In a VPC, each AWS service needs an endpoint."
    )


def _catalog(stores: Stores, catalog: Catalog, layouts: list[Layout]) -> Iterator[Finding]:
    if not (layout := calls.retry(catalog.layout, attempts=3)):
        yield Finding("catalog", False, "nothing has been set up yet", _START)
        return
    layouts.append(layout)
    yield Finding("catalog", True, f"readable; text is analysed as {layout.read_index.language}")
    try:
        check_model(layout, stores.embedder)
        yield Finding("model", True, f"{layout.model} at {layout.dimension} dimensions built the index")
    except Misconfigured as error:
        settings = "TWINRANK_LOCAL_MODEL"
        if stores.remote:
            settings = "TWINRANK_EMBEDDING_MODEL and TWINRANK_EMBEDDING_DIMENSION"
        yield Finding("model", False, str(error), f"Set {settings} for {layout.model} at {layout.dimension}.")


def _embedder(stores: Stores) -> Iterator[Finding]:
    embedder = stores.embedder
    size = len(calls.retry(lambda: embedder.embed_query("twinrank doctor"), attempts=3))
    fix = "" if size == embedder.dimension else f"Set TWINRANK_EMBEDDING_DIMENSION to {size}."
    yield Finding("embedder", not fix, f"{embedder.model} answers with {size} dimensions", fix)


def _reranker(stores: Stores) -> Iterator[Finding]:
    if reranker := stores.reranker:
        calls.retry(lambda: reranker.rerank("twinrank", ["doctor"]), attempts=3)
        yield Finding("reranker", True, f"{reranker.model} answers")


def _upkeep(stores: Stores, catalog: Catalog) -> Iterator[Finding]:
    """An attached index is always due, so only its drift can speak for it."""
    if not stores.dense_attached:
        due = reindex.reason(stores, catalog)
        fix = "Run `twinrank reindex`. A deployed stack does so by itself, on its schedule." if due else ""
        yield Finding("upkeep", not due, due or "no reindex is due", fix)
