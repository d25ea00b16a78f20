"""`twinrank serve` in a thread, over a small index."""

import threading
from contextlib import contextmanager

import pytest

from tests.support import LoggedTarget
from twinrank.errors import BackendUnavailable
from twinrank.ingest import Ingest
from twinrank.models import Document
from twinrank_workbench.serve import Server

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
DOCUMENTS = [
    Document("keys.md", "Rotate keys monthly.", "Keys", "docs/keys.md", {"team": "a"}),
    Document("tyres.md", "😀😀 Rotating the tyres 𝒳 keeps wear even.", "Tyres", "", {"team": "b"}),
    Document("door.md", "The door has a key and the code ERR_CONN_RESET.", "Doors", "", {"team": "b"}),
    Document("refunds.md", "Refunds take five days.", "Refunds", "", {"team": "a"}),
    Document(f"={MARKUP}", f"{MARKUP} markup", MARKUP, MARKUP, {"note": MARKUP}),
]


@contextmanager
def running(server):
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture(name="served")
def served_fixture(embedded_stores, tmp_path):
    Ingest(embedded_stores).put(DOCUMENTS)
    with running(Server(LoggedTarget(embedded_stores, tmp_path), tmp_path / "judged.csv", 0)) as server:
        yield server


def break_leg(monkeypatch, store):
    def fail(*_args):
        raise BackendUnavailable("service", "HTTP 500")

    monkeypatch.setattr(store, "search", fail)
