"""BM25 on Quickwit, in append-only indexes of our own terms. docs/quickwit.md explains the settings."""

from collections.abc import Iterable, Iterator, Sequence

from pydantic_core import to_json

from twinrank import labels
from twinrank.aws import quickwit_http
from twinrank.aws.quickwit_http import BACKEND, NOT_FOUND, Connection, ranks_by_bm25, understood
from twinrank.errors import BackendUnavailable, Misconfigured
from twinrank.labels import Label
from twinrank.models import FIELDS, Analysed, Candidate, Chunk, Finding, Json, LexicalQuery, Scope
from twinrank.settings import Settings

STORED = "chunk_v1"  # the field that holds the chunk; its name is the version of the index's format
BATCH_BYTES = 4 * 1024 * 1024  # a shard takes 5 MiB a second, and API Gateway 10 MB a request
MANY_SPLITS = 10

# BM25's statistics are kept per split, so a chunk in a small split scores too low. This folds every
# new split into the one large one, which never becomes too old or too large to merge again.
MERGE_POLICY = {
    "type": "stable_log",
    "merge_factor": 2,
    "max_merge_factor": 12,
    "min_level_num_docs": 10_000_000,
    "maturation_period": "100years",
}

_RANKED = {"type": "text", "tokenizer": "whitespace", "record": "freq", "fieldnorms": True, "stored": False}
_MAPPINGS: list[Json] = [
    *({"name": name, **_RANKED} for name in FIELDS),
    {"name": "labels", "type": "array<text>", "tokenizer": "raw", "stored": False},
    {"name": "numbers", "type": "array<text>", "indexed": False, "stored": False, "fast": True},
    {"name": "tiebreak", "type": "u64", "indexed": False, "stored": False, "fast": True},
    {"name": STORED, "type": "text", "indexed": False},
]


def index_config(index: str) -> Json:
    return {
        "version": "0.8",
        "index_id": index,
        "doc_mapping": {"mode": "strict", "field_mappings": _MAPPINGS},
        # Each hit unpacks one block of the document store, and the default block is 1 MB.
        "indexing_settings": {"docstore_blocksize": 16384, "merge_policy": MERGE_POLICY},
    }


class Quickwit:
    """A `LexicalStore`."""

    def __init__(self, settings: Settings) -> None:
        self.prefix = settings.quickwit_index
        self._searcher = Connection(settings)
        self._indexer = Connection(settings, settings.quickwit_ingest_url)

    def create(self, index: str) -> None:
        if (config := self._indexer.config(index)) is None:
            try:
                self._indexer.call("POST", "indexes", to_json(index_config(index)))
                return
            except BackendUnavailable:
                # Losing a race to create it gives a plain 400, like any other refusal.
                if (config := self._indexer.config(index)) is None:
                    raise
        if not (found := _check_format(index, config)).ok:
            raise Misconfigured(f"{found.message}. {found.fix}")

    def search(self, index: str, query: LexicalQuery, scope: Scope, limit: int) -> list[Candidate]:
        if not query.terms:
            return []  # to Quickwit, no clauses would mean every document
        terms = [{"term": {term.field: {"value": term.text, "boost": term.weight}}} for term in query.terms]
        allowed = labels.select(scope, _Clauses())
        hits = self._searcher.search(index, terms, allowed, limit, {"tiebreak": {"order": "asc"}})
        with understood():
            chunks = labels.unpack([stored[STORED].encode() for stored, _ in hits])
            return [Candidate(chunk, score) for chunk, (_, score) in zip(chunks, hits, strict=True)]

    def add(self, index: str, chunks: Sequence[Chunk], analysed: Sequence[Analysed]) -> None:
        lines = (_line(chunk, terms) for chunk, terms in zip(chunks, analysed, strict=True))
        for batch in _batches(lines):
            reply = self._indexer.call(
                "POST", f"{index}/ingest?commit=force&detailed_response=true", b"".join(batch)
            )
            with understood():
                if lost := len(batch) - reply["num_ingested_docs"]:
                    detail = "; ".join(
                        {failure["message"] for failure in reply.get("parse_failures", [])[:3]}
                    )
                    raise BackendUnavailable(
                        BACKEND, f"rejected {lost} of {len(batch)} chunks", detail=detail
                    )

    def count(self, index: str) -> int:
        return self._searcher.describe(index)[0]

    def drop(self, index: str) -> None:
        try:
            self._indexer.call("DELETE", f"indexes/{index}")
        except BackendUnavailable as error:
            if error.reason != NOT_FOUND:
                raise

    def check(self, index: str) -> list[Finding]:
        servers = {connection.url: connection for connection in (self._searcher, self._indexer)}
        findings = [connection.check() for connection in servers.values()]
        if not all(finding.ok for finding in findings):
            return findings
        if (config := self._searcher.config(index)) is None:
            return [*findings, Finding("Quickwit index", False, f"{index} does not exist", _REINDEX)]
        findings.append(_check_format(index, config))
        if findings[-1].ok:
            findings += [_check_scoring(config), _check_merging(config, self._searcher.describe(index)[1])]
        return findings


class _Clauses:
    """`labels.Sets` as Quickwit clauses."""

    def labelled(self, labels: Sequence[Label]) -> Json:
        return {"terms": {"labels": [label.token() for label in labels]}}

    def between(self, low: Label, high: Label) -> Json:
        return {"range": {"numbers": {"gte": low.token(), "lte": high.token()}}}

    all_of = staticmethod(quickwit_http.all_of)
    any_of = staticmethod(quickwit_http.any_of)
    without = staticmethod(quickwit_http.without)


def _line(chunk: Chunk, terms: Analysed) -> bytes:
    document = {
        **{name: " ".join(terms.get(name, ())) for name in FIELDS},
        "labels": [label.token() for label in labels.labels_of(chunk)],
        "numbers": [label.token() for label in labels.numbers_of(chunk)],
        "tiebreak": labels.tiebreak(chunk),
        STORED: labels.pack(chunk).decode(),
    }
    return to_json(document) + b"\n"


def _batches(lines: Iterable[bytes]) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    size = 0
    for line in lines:
        if batch and size + len(line) > BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(line)
        size += len(line)
    if batch:
        yield batch


_REINDEX = "Run `twinrank reindex`, which builds a new index with the right settings."


def _fields(config: Json) -> dict[str, Json]:
    return {field["name"]: field for field in config["doc_mapping"]["field_mappings"]}


def _check_format(index: str, config: Json) -> Finding:
    formats = [name for name in _fields(config) if name.startswith("chunk_v")]
    if STORED in formats:
        return Finding("Quickwit index", True, f"{index} has format {STORED}")
    if formats:
        message = f"Quickwit index {index} has format {formats[0]}, and this release reads {STORED}"
        return Finding("Quickwit index", False, message, _REINDEX)
    fix = "Give TWINRANK_QUICKWIT_INDEX an unused name, or attach this index with TWINRANK_QUICKWIT_LAYOUT."
    return Finding("Quickwit index", False, f"Quickwit index {index} was not made by twinrank", fix)


def _check_scoring(config: Json) -> Finding:
    held = {name: _fields(config).get(name, {}) for name in FIELDS}
    wrong = [
        name for name, field in held.items() if not ranks_by_bm25(field) or field["tokenizer"] != "whitespace"
    ]
    if wrong:
        message = f"{', '.join(wrong)} must have the whitespace tokenizer, frequencies and fieldnorms"
        return Finding("Quickwit scoring", False, message, _REINDEX)
    return Finding("Quickwit scoring", True, "term frequencies and lengths are recorded")


def _check_merging(config: Json, splits: int) -> Finding:
    policy = config["indexing_settings"]["merge_policy"]
    if changed := [name for name, value in MERGE_POLICY.items() if policy.get(name) != value]:
        message = f"the merge policy's {', '.join(changed)} changed, so small splits may keep skewed scores"
        return Finding("Quickwit merging", False, message, _REINDEX)
    if splits > MANY_SPLITS:
        fix = "Wait for merges to end. If they have, run one indexer with a fixed QW_NODE_ID, and reindex."
        return Finding("Quickwit merging", False, f"{splits} splits each score by their own statistics", fix)
    return Finding("Quickwit merging", True, f"{splits} split{'s' * (splits != 1)}")
