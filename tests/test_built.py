"""What users get: the artefacts of `sam build` under the real runtime client, and the installed wheel."""

import json
import os
import subprocess
import sys
from urllib.parse import unquote_plus

import boto3
import pytest

from scripts.package import SERVICES
from standins import runtime
from tests.cloudformation import ROOT, Stack
from tests.s3_and_sqs import s3_and_sqs  # noqa: F401

pytestmark = pytest.mark.built

LAYER = runtime.BUILD / "SharedLayer"
EVENTS = sorted((ROOT / "events").iterdir())
OFFLINE = {"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.devnull}
REFUNDS = {"id": "refunds.md", "text": "To get your money back, ask for a refund."}


@pytest.fixture(scope="module", autouse=True)
def read_only():
    """Lambda's code folders cannot be written to. Modes would not stop root, so compare instead."""
    before = {path: path.stat().st_mtime_ns for path in runtime.BUILD.rglob("*")}
    yield
    assert {path: path.stat().st_mtime_ns for path in runtime.BUILD.rglob("*")} == before


@pytest.fixture
def environment(s3_and_sqs):  # noqa: F811
    """The template's variables, overridden as `sam local invoke --env-vars` does it."""
    return Stack().environment("IngestFunction") | s3_and_sqs | {"TWINRANK_PROFILES": str(LAYER / "profiles")}


def invoke(function, environment, event):
    with runtime.built(function, environment) as running:
        outcome = running.invoke(event, timeout=60)
        assert not outcome.failed, outcome.body
        return outcome.body, [json.loads(line) for line in running.output().splitlines()]


def upload(bucket, key, body):
    s3 = boto3.client("s3")
    s3.create_bucket(Bucket=bucket)
    s3.put_object(Bucket=bucket, Key=key, Body=body)


def test_every_event_belongs_to_a_function():
    assert {path.name.partition("-")[0] for path in EVENTS} == {"search", "ingest"}


@pytest.mark.parametrize(
    "path", [path for path in EVENTS if path.name.startswith("search")], ids=lambda p: p.name
)
def test_search_event(path, environment):
    invoke("IngestFunction", environment, {"documents": [REFUNDS]})
    reply, log = invoke("SearchFunction", environment, json.loads(path.read_bytes()))
    if "statusCode" in reply:
        assert reply["statusCode"] == 200
        reply = json.loads(reply["body"])
    if log[0]["message"] == "feedback":
        assert reply == {"recorded": True}
    else:
        assert [(hit["id"], hit["dense_rank"], hit["bm25_rank"]) for hit in reply["hits"]] == [
            ("refunds.md#0", 1, 1)
        ]
        assert log[0]["query_id"] == reply["query_id"]


@pytest.mark.parametrize(
    "path", [path for path in EVENTS if path.name.startswith("ingest")], ids=lambda p: p.name
)
def test_ingest_event(path, environment):
    event = json.loads(path.read_bytes())
    for message in event.get("Records", []):
        for record in json.loads(message["body"])["Records"]:
            upload(
                record["s3"]["bucket"]["name"], unquote_plus(record["s3"]["object"]["key"]), REFUNDS["text"]
            )
    reply, log = invoke("IngestFunction", environment, event)
    assert not reply.get("batchItemFailures")
    assert not reply.get("problems")
    assert [line for line in log if line.get("level") == "ERROR"] == []
    found, _ = invoke("SearchFunction", environment, {"query": "refund"})
    assert not found["degraded"]
    assert found["hits"] or "Records" not in event


def test_a_direct_call_fails_under_the_name_that_step_functions_matches(environment):
    with runtime.built("SearchFunction", environment) as running:
        outcome = running.invoke({"query": " "})
    assert (outcome.failed, outcome.body["errorType"]) == (True, "InvalidRequest")


def test_the_alarms_and_the_dashboard_watch_metrics_that_are_emitted(environment):
    _, ingest_log = invoke("IngestFunction", environment, {"documents": [REFUNDS]})
    _, batch_log = invoke("IngestFunction", environment, {"Records": []})
    _, search_log = invoke("SearchFunction", environment, {"query": "refund"})
    emitted = {
        (group["Namespace"], metric["Name"], *group["Dimensions"][0])
        for line in ingest_log + batch_log + search_log
        for group in line.get("_aws", {}).get("CloudWatchMetrics", [])
        for metric in group["Metrics"]
    }
    monitoring = Stack("templates/monitoring.yaml")
    widgets = json.loads(monitoring.properties("Dashboard")["DashboardBody"]["Fn::Sub"])["widgets"]
    watched = {tuple(line[:3]) for widget in widgets for line in widget["properties"].get("metrics", [])}
    for alarm in map(monitoring.properties, monitoring.resources("AWS::CloudWatch::Alarm")):
        watched.add((alarm["Namespace"], alarm["MetricName"], alarm["Dimensions"][0]["Name"]))
    assert {metric for metric in watched if not metric[0].startswith("AWS/")} == emitted


def in_lambda(code, *folders):
    """Run code with these folders and the standard library, and no other package."""
    command = [runtime.LAMBDA_PYTHON, "-B", "-S", "-c", code]
    environment = OFFLINE | {"PYTHONPATH": ":".join(map(str, folders))}
    return subprocess.run(command, cwd=folders[0], env=environment, capture_output=True, text=True)


def test_the_file_libraries_ship_with_ingest_alone():
    for module in ("docx", "pypdfium2", "selectolax.lexbor", "markdown_it", "yaml"):
        assert in_lambda(f"import {module}", runtime.BUILD / "IngestFunction", LAYER / "python").stderr == ""
        assert "ModuleNotFoundError" in in_lambda(f"import {module}", LAYER / "python").stderr


def test_every_module_has_bytecode_that_survives_zipping():
    sources = list(runtime.BUILD.rglob("*.py"))
    assert len(sources) > 100
    for source in sources:
        header = (source.parent / "__pycache__" / f"{source.stem}.cpython-313.pyc").read_bytes()[:8]
        assert header[4] == 0b01  # by hash, and unchecked


ADDRESSES = """
import re, botocore.session, botocore.config
session, config = botocore.session.get_session(), botocore.config.Config(signature_version="v4")
session.set_credentials("testing", "testing")
for region in ("us-east-1", "eu-central-1"):
    for service, call in CALLS.items():
        url = session.create_client(service, region, config=config).generate_presigned_url(*call)
        print(url.partition("?")[0], re.search("%2F[0-9]{8}%2F(.*?)&", url)[1])
"""
CALLS = {
    "bedrock-agent-runtime": ("list_sessions", {}),
    "bedrock-runtime": ("invoke_model", {"modelId": "model", "body": "{}"}),
    "dynamodb": ("list_tables", {}),
    "s3": ("get_object", {"Bucket": "bucket", "Key": "key"}),
    "s3vectors": ("list_vector_buckets", {}),
    "sqs": ("list_queues", {}),
}


def test_the_trimmed_botocore_addresses_and_signs_as_the_whole_one_does():
    """The other tests override every address. This one only works out signed URLs, and sends nothing."""
    assert CALLS.keys() == SERVICES
    code = f"CALLS = {CALLS}{ADDRESSES}"
    whole = subprocess.run(
        [sys.executable, "-c", code], env=OFFLINE, capture_output=True, text=True, check=True
    )
    assert whole.stdout.count("https://") == 2 * len(SERVICES)
    assert in_lambda(code, LAYER / "python").stdout == whole.stdout


@pytest.mark.model
def test_the_demo_runs_from_a_wheel_outside_the_checkout(tmp_path):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, check=True).stdout

    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "wheel", "--no-deps", f"git+{ROOT.as_uri()}")
    [wheel] = tmp_path.glob("*.whl")
    run("venv/bin/pip", "install", "--constraint", ROOT / "constraints.txt", f"{wheel}[workbench]")
    searches = json.loads(run("venv/bin/twinrank", "demo", "--json"))["searches"]
    assert searches
    assert all(search["ranks"]["hybrid"] for search in searches)
