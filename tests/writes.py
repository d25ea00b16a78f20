"""A rig for tests of writing: versioned documents, a clock to move, and stores that can be interrupted."""

import re
import threading
import time
from dataclasses import replace

from twinrank import operations
from twinrank.catalog import WORK, Catalog
from twinrank.collect import LONGEST_WRITE
from twinrank.ingest import Given, Ingest
from twinrank.models import Document

MODES = ("hybrid", "dense", "bm25")


def doc(name, version, chunks=1):
    """A document whose every chunk holds the word "common" and names its version."""
    paragraph = f"common version={version} " + ("padding " * 170 if chunks > 1 else "")
    return Document(name, "\n\n".join([paragraph.strip()] * chunks))


def file(name, **versions):
    return Given(name, [doc(document, version) for document, version in versions.items()])


class Crash(BaseException):
    """The process dies: no handler sees it, and it makes no further call."""


class Clock:
    def __init__(self):
        self.ahead = 0

    def __call__(self):
        return time.time() + self.ahead


class Wrapped:
    """A store whose named methods go through `around(call, *arguments)`."""

    def __init__(self, inner, around, *names):
        self._inner, self._around, self._names = inner, around, names

    def __getattr__(self, name):
        value = getattr(self._inner, name)
        return (lambda *arguments: self._around(value, *arguments)) if name in self._names else value


class Rig:
    def __init__(self, target):
        self.target = target
        self.stores = target.stores
        self.clock = Clock()
        self.catalog = Catalog(self.stores.table, self.clock)
        self.embedded = []
        embedder = Wrapped(self.stores.embedder, self._record, "embed_documents")
        self.stores = replace(self.stores, embedder=embedder)

    def _record(self, call, texts):
        self.embedded += texts
        return call(texts)

    def ingest(self, stores=None, **options):
        return Ingest(stores or self.stores, clock=self.clock, **options)

    def call(self, payload, stores=None, **options):
        return operations.run(stores or self.stores, payload, clock=self.clock, **options)

    def finish(self, operation, stores=None, **fields):
        reply = self.call({"operation": operation, **fields}, stores)
        while "resume" in reply:
            self.clock.ahead += reply.get("wait", 0)
            reply = self.call(reply["resume"], stores)
        return reply

    def wrap(self, store, around, *names):
        return replace(self.stores, **{store: Wrapped(getattr(self.stores, store), around, *names)})

    def interrupted(self, step, action):
        """Stores that run `action` before their write number `step`. `.reached` says whether they did."""
        state, lock = {"writes": 0, "dead": False}, threading.Lock()
        self.reached = False

        def around(call, *arguments):
            with lock:
                if state["dead"]:
                    raise Crash
                state["writes"] += 1
                if state["writes"] == step:
                    self.reached = state["dead"] = True
                    action()
                    state["dead"] = False
            return call(*arguments)

        return replace(
            self.stores,
            table=Wrapped(self.stores.table, around, "swap"),
            dense=Wrapped(self.stores.dense, around, "put", "delete"),
            lexical=Wrapped(self.stores.lexical, around, "create", "add", "drop"),
        )

    def crashing(self, step):
        def crash():
            raise Crash

        return self.interrupted(step, crash)

    def search(self, mode, query="common", **fields):
        reply = self.target.call(
            {"query": query, "mode": mode, "limit": 100, "depth": 100, **fields}, log=False
        )
        assert not reply["degraded"], reply["legs"]
        return reply["hits"]

    def served(self):
        """The version of each document. All modes must agree, and give each document whole and unmixed."""
        hybrid, dense, bm25 = (versions(self.search(mode)) for mode in MODES)
        assert hybrid == dense == bm25
        live = self.catalog.live(hybrid)
        assert {name: len(found) for name, found in hybrid.items()} == {n: live[n].chunks for n in hybrid}
        assert all(len(set(found)) == 1 for found in hybrid.values())
        return {name: found[0] for name, found in hybrid.items()}

    def dense_chunks(self):
        chunks, cursor = self.stores.dense.page(None)
        while cursor:
            more, cursor = self.stores.dense.page(cursor)
            chunks += more
        return chunks

    def bm25_count(self):
        return self.stores.lexical.count(self.catalog.layout().read_index.name)

    def assert_collects_to(self, chunks):
        """Once every writer must have ended, only these many chunks are stored, and nothing is owed."""
        for _ in range(2):
            self.clock.ahead += LONGEST_WRITE + 60
            self.finish("collect")
        assert len(self.dense_chunks()) == chunks
        assert not list(self.catalog.scan(WORK))


def versions(hits):
    found = {}
    for hit in hits:
        found.setdefault(hit["document_id"], []).append(re.search(r"version=(\w+)", hit["text"])[1])
    return found
