"""`doctor` finds each fault, says how to fix it, and survives any backend."""

import json
from contextlib import suppress
from dataclasses import replace

import pytest

from tests.support import ToyEmbedder
from twinrank import operations, wiring
from twinrank.aws.clients import Client
from twinrank.catalog import Catalog
from twinrank.doctor import examine
from twinrank.errors import BackendUnavailable
from twinrank.ingest import Ingest
from twinrank.models import Document
from twinrank.settings import Settings
from twinrank_workbench.cli import main

DOCUMENTS = [Document("a", "Rotate keys monthly"), Document("b", "Refunds take five days")]


def faults(stores):
    found = {finding.check: finding for finding in examine(stores) if not finding.ok}
    assert all(finding.fix for finding in found.values())
    return found


def test_healthy_stores_pass_even_with_dead_revisions(stores):
    Ingest(stores).put(DOCUMENTS)
    Ingest(stores).put([Document("a", "Rotate keys weekly")])
    assert faults(stores) == {}


def test_it_creates_nothing(stores):
    assert "twinrank index" in faults(stores)["catalog"].fix
    assert "catalog" in faults(stores)


def test_another_model_is_named(embedded_stores):
    Ingest(embedded_stores).put(DOCUMENTS)
    message = faults(replace(embedded_stores, embedder=ToyEmbedder("other", 32)))["model"].message
    assert "toy at 64" in message and "other at 32" in message


def test_lost_vectors_are_found_and_the_fix_works(stores):
    Ingest(stores).put(DOCUMENTS)
    stores.dense.delete([chunk.key for chunk in stores.dense.page(None)[0] if chunk.document_id == "b"])
    assert "'b'" in faults(stores)["dense drift"].message
    Ingest(stores, force=True).put(DOCUMENTS)
    assert faults(stores) == {}


def test_lost_bm25_chunks_are_found_even_if_dead_copies_make_up_the_count(stores):
    Ingest(stores).put(DOCUMENTS)
    index = Catalog(stores.table).layout().read_index.name
    stores.lexical.drop(index)
    stores.lexical.create(index)
    assert "should hold 2" in faults(stores)["BM25 drift"].message
    for text in ("one", "two"):
        Ingest(stores).put([Document("a", text)])
    assert "lacks document 'b'" in faults(stores)["BM25 drift"].message


def test_stray_vectors_are_found(stores):
    Ingest(stores).put(DOCUMENTS)
    stray = stores.dense.page(None)[0][0]._replace(key="lost#0", revision="lost")
    stores.dense.put([stray], [stores.embedder.embed_query("stray")])
    assert list(faults(stores)) == ["stray vectors"]


def denied(_reply):
    return 403, {"x-amzn-errortype": "AccessDeniedException"}, b'{"__type": "AccessDeniedException"}'


@pytest.mark.parametrize("service", ["bedrock", "dynamodb", "s3vectors"])
@pytest.mark.parametrize("fault", ["refused", "html", "empty", denied])
def test_a_broken_service_is_a_finding(aws_stores, backends, service, fault, monkeypatch):
    monkeypatch.setattr("twinrank.calls.random.uniform", lambda low, high: 0)
    Ingest(aws_stores).setup()
    backends.servers[service].fail(fault)
    try:
        found = faults(aws_stores)
    finally:
        backends.heal()
    finding = found[{"bedrock": "embedder", "dynamodb": "catalog", "s3vectors": "vector index"}[service]]
    assert (f"Allow {service}:" in finding.fix) == (fault is denied)


def test_the_command_reports_missing_settings_and_a_damaged_folder(folder, tmp_path, capsys):
    assert main(["doctor", "--target", "aws", "--json"]) == 1
    assert "TWINRANK_VECTOR_INDEX_ARN" in json.loads(capsys.readouterr().out)["findings"][0]["message"]
    (tmp_path / "a.md").write_text("Rotate keys")
    main(["index", str(tmp_path / "a.md"), "--target", str(folder)])
    assert main(["doctor", "--target", str(folder)]) == 0
    damaged = tmp_path / "damaged"
    damaged.mkdir()
    (damaged / "catalog.sqlite").write_text("not a database" * 20)
    assert main(["doctor", "--target", str(damaged)]) == 1
    assert "FAIL  catalog" in capsys.readouterr().out


def test_an_attached_index_drifts_until_it_is_copied(aws_env, monkeypatch):
    stores = wiring.aws_stores(replace(Settings.from_environment(aws_env), vector_layout="langchain-aws"))
    client, arn = Client("s3vectors"), aws_env["TWINRANK_VECTOR_INDEX_ARN"]
    with suppress(BackendUnavailable):  # an earlier test may have made it
        client.call("create_vector_bucket", vectorBucketName="twinrank")
    shape = {"dataType": "float32", "dimension": 1024, "distanceMetric": "cosine"}
    client.call("create_index", vectorBucketName="twinrank", indexName=arn.rpartition("/")[2], **shape)
    metadata = {"_page_content": "Rotate keys", "source": "keys.md"}
    vector = {"key": "k", "data": {"float32": [1.0] * 1024}, "metadata": metadata}
    client.call("put_vectors", indexArn=arn, vectors=[vector])
    Ingest(stores).setup()
    assert list(faults(stores)) == ["BM25 drift"]
    monkeypatch.setattr("twinrank.reindex.grace", lambda stores: 0)
    operations.run(stores, {"operation": "reindex"})
    assert faults(stores) == {}
