"""A conversation with Quickwit that covers all that the adapters say.

To record it from a real server again, after a change to an adapter or to Quickwit:

    python -m tests.quickwit_recording http://127.0.0.1:7280
"""

import json
import sys
from contextlib import suppress
from pathlib import Path
from random import Random
from unittest.mock import patch

from tests.chunks import add, chunk, random_filter, random_metadata, words
from twinrank import filters
from twinrank.aws import transport
from twinrank.aws.quickwit import Quickwit, index_config
from twinrank.aws.quickwit_attached import AttachedQuickwit
from twinrank.aws.quickwit_http import Connection
from twinrank.errors import BackendUnavailable
from twinrank.models import LexicalQuery, Scope, Term
from twinrank.settings import Settings

RECORDING = Path(__file__).with_name("quickwit_recording.jsonl")
INDEX = "twinrank-recording"
TEAM_INDEX = "team-recording"  # a name that was just dropped takes no writes for some seconds
RANKED = {"type": "text", "record": "position", "fieldnorms": True}
TEAM_FIELDS = [
    {"name": "id", "type": "text", "tokenizer": "raw"},
    {"name": "heading", **RANKED},
    {"name": "content", **RANKED},
    {"name": "plain", "type": "text"},
    {"name": "year", "type": "u64", "fast": True},
    {"name": "meta", "type": "json", "fast": True},
]


def fill_team_index(settings, documents):
    """An index as a team might make it without twinrank."""
    server, index = Connection(settings), settings.quickwit_index
    config = {"version": "0.8", "index_id": index, "doc_mapping": {"field_mappings": TEAM_FIELDS}}
    server.call("POST", "indexes", json.dumps(config).encode())
    reply = server.call(
        "POST", f"{index}/ingest?commit=force", "\n".join(map(json.dumps, documents)).encode()
    )
    assert reply["num_rejected_docs"] == 0


def _our_index(settings):
    store, server, random = Quickwit(settings), Connection(settings), Random(1)
    store.create(INDEX)
    store.create(INDEX)
    store.search(INDEX, words("tea"), Scope(), 5)
    # Lengths on both sides of 40, past which tantivy rounds them.
    texts = [
        "tea " * (1 + n % 3) + "pad " * length for n, length in enumerate([0, 2, 2, 38, 39, 57, 101, 1000])
    ]
    chunks = [chunk(f"d{n}", "text")._replace(metadata=random_metadata(random)) for n in range(len(texts))]
    store.add(INDEX, chunks, [{"body": text.split(), "title": text.split()[:5]} for text in texts])
    store.search(INDEX, LexicalQuery("", [Term("body", "tea", 1), Term("title", "pad", 0.3)]), Scope(), 10)
    store.search(INDEX, words("pad"), Scope(pins={"d7": None, "d6": "r-d6", "d5": "other"}), 3)
    for _ in range(8):
        store.search(INDEX, words("tea"), Scope(random_filter(random)), 3)
    store.check(INDEX)
    refused = [
        lambda: server.call("POST", "indexes", json.dumps(index_config(INDEX)).encode()),
        lambda: server.call(
            "POST", f"{INDEX}/ingest?commit=force&detailed_response=true", b'{"x": 1}\n{}\n{'
        ),
        lambda: store.search(INDEX, LexicalQuery("", [Term("unknown", "tea", 1)]), Scope(), 1),
        lambda: store.search(INDEX, words("tea"), Scope(), 10_001),
        lambda: store.drop(INDEX),
        lambda: store.drop(INDEX),
        lambda: store.count(INDEX),
        lambda: store.search(INDEX, words("tea"), Scope(), 1),
        lambda: add(store, INDEX, [chunk("a")]),
    ]
    for call in refused:
        with suppress(BackendUnavailable):
            call()


def _team_index(settings):
    documents = [
        {
            "id": "a",
            "heading": "Tea",
            "content": "Green tea: TEA!",
            "year": 2020,
            "meta": {"team": "x", "n": 5},
        },
        {"id": "b", "content": "tea and more cake", "year": 2024, "meta": {"team": ["y", "z"], "n": "5"}},
        {"id": "c", "content": "cake", "plain": "Some Words", "meta": {"n": -1}, "extra": True},
    ]
    fill_team_index(settings, documents)
    store = AttachedQuickwit(settings)
    store.check(TEAM_INDEX)
    conditions = [{}, {"n": 5}, {"team": {"$ne": "y"}}, {"year": {"$gt": 2020.5}}, {"n": {"$lt": 0}}]
    for condition in [*conditions, {"year": {"$exists": False}}, {"plain": "words some"}, {"extra": True}]:
        store.search(TEAM_INDEX, words('tea: "cake"?'), Scope(filters.parse(condition)), 5)
    Quickwit(settings).drop(TEAM_INDEX)


def converse(url):
    exchanges, send = [], transport.send

    def recorded(backend, method, address, body, *others, **options):
        reply = send(backend, method, address, body, *others, **options)
        request = [method, address.removeprefix(url), (body or b"").decode()]
        exchanges.append({"request": request, "status": reply.status, "reply": json.loads(reply.body)})
        return reply

    mapped = {"team": "meta.team", "n": "meta.n", "year": "year", "plain": "plain", "extra": "extra"}
    layout = json.dumps({"key": "id", "text": ["heading", "content"], "filters": mapped})
    settings = Settings(quickwit_url=url, quickwit_index=TEAM_INDEX, quickwit_layout=layout)
    with patch.object(transport, "send", recorded):
        _our_index(settings)
        _team_index(settings)
    return exchanges


if __name__ == "__main__":
    exchanges = converse(sys.argv[1].rstrip("/"))
    for exchange in exchanges:  # leave out what describes the recording machine
        if isinstance(reply := exchange["reply"], dict):
            for part in reply, reply.get("index_config", {}):
                for name in "index_uri", "runtime", "checkpoint", "sources":
                    part.pop(name, None)
    RECORDING.write_text("".join(json.dumps(exchange) + "\n" for exchange in exchanges))
