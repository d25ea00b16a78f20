"""The example state machine, run by moto against the real search handler."""

import json
import runpy
import time
from unittest import mock

import boto3
import pytest
from moto.awslambda_simple.models import LambdaSimpleBackend
from moto.core.config import default_user_config

from tests.cloudformation import ROOT
from tests.s3_and_sqs import moto_server
from tests.support import Context
from twinrank import operations

MOTO = {"lambda": {"use_docker": False}, "stepfunctions": {"execute_state_machine": True}}


@pytest.fixture
def execute(aws_stores, backends, monkeypatch):
    """Gives an execution's last state, and how each call of the function ended."""
    documents = [{"id": "refunds.md", "text": "Refunds take five days."}]
    operations.run(aws_stores, {"operation": "index", "documents": documents})
    handler = runpy.run_path(str(ROOT / "functions/search/app.py"))["handler"]
    endings = []

    def invoke(self, function_name, qualifier, body, headers, response_headers):
        try:
            reply = handler(json.loads(body), Context())
        except Exception as error:
            response_headers["x-amz-function-error"] = "Unhandled"
            reply = {"errorType": type(error).__name__, "errorMessage": str(error)}
        endings.append(reply.get("errorType", "ok"))
        backends.heal()  # so an outage lasts for one call
        return json.dumps(reply).encode()

    def run(request):
        execution = client.start_execution(stateMachineArn=machine, input=json.dumps(request))["executionArn"]
        for _ in range(1200):
            if (state := client.describe_execution(executionArn=execution))["status"] != "RUNNING":
                break
            time.sleep(0.05)
        return state, endings

    monkeypatch.setattr(LambdaSimpleBackend, "invoke", invoke)
    with mock.patch.dict(default_user_config, MOTO), moto_server() as url:
        monkeypatch.setenv("MOTO_PORT", url.rpartition(":")[2])  # where its executions look for Lambda
        client = boto3.client("stepfunctions", endpoint_url=url)
        definition = (ROOT / "examples/search.asl.json").read_text().replace("${SearchFunction}", "search")
        machine = client.create_state_machine(
            name="search", definition=definition, roleArn="arn:aws:iam::123456789012:role/search"
        )["stateMachineArn"]
        yield run


def test_it_searches(execute):
    state, endings = execute({"query": "refunds"})
    assert (state["status"], endings) == ("SUCCEEDED", ["ok"])
    assert [hit["document_id"] for hit in json.loads(state["output"])["hits"]] == ["refunds.md"]


def test_it_retries_an_outage(execute, backends):
    backends.dynamodb.fail("500")
    state, endings = execute({"query": "refunds"})
    assert state["status"] == "SUCCEEDED"
    assert (endings[0], endings[-1]) == ("BackendUnavailable", "ok")


def test_it_does_not_retry_a_bad_request(execute):
    state, endings = execute({"query": "refunds", "limit": 0})
    assert (state["status"], state["error"], endings) == ("FAILED", "InvalidRequest", ["InvalidRequest"])
