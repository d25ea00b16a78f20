"""Each function's role allows the calls that the function makes, and no others."""

import ast
import json
import runpy
from unittest import mock

import boto3
import botocore.session
import pytest
from botocore import xform_name

from scripts.package import SERVICES
from tests.cloudformation import ATTACHED, ROOT, Stack
from tests.s3_and_sqs import BUCKET, s3_and_sqs  # noqa: F401
from tests.support import Context
from twinrank import operations
from twinrank.aws.clients import Client

# Lambda itself uses the role to log, to join the VPC and to read the queue.
LAMBDAS_OWN = ("logs:", "ec2:", "sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes")
# For `--target aws`. In a stack, the stores exist before the functions do.
CREATION = {"create_table", "create_vector_bucket", "create_index"}
RERANKER = "cohere.rerank-v3-5:0"


def needed(service, operation, params):
    """The IAM actions that authorise one call."""
    action = f"{service.partition('-')[0]}:{operation.title().replace('_', '')}"
    if operation == "transact_write_items":
        return {f"dynamodb:{kind}Item" for item in params["TransactItems"] for kind in item}
    if params.get("returnMetadata"):
        return {action, "s3vectors:GetVectors"}
    return {action} | {"get_object": {"s3:ListBucket"}, "rerank": {"bedrock:InvokeModel"}}.get(
        operation, set()
    )


def statements(stack, role):
    role = stack.properties(role)
    policies = [*role["Policies"], *map(stack.properties, role["ManagedPolicyArns"])]
    listed = [statement for policy in policies for statement in policy["PolicyDocument"]["Statement"]]
    return [statement for statement in listed if statement["Effect"] == "Allow"]


def allowed(stack, role):
    actions = {action for statement in statements(stack, role) for action in statement["Action"]}
    return {action for action in actions if not action.startswith(LAMBDAS_OWN)}


def actions_of(function, events):
    """Run a fresh copy of the handler on the events, and gather the actions that it needed."""
    handler = runpy.run_path(str(ROOT / "functions" / function / "app.py"))["handler"]
    with mock.patch.object(Client, "call", autospec=True, side_effect=Client.call) as spy:
        for event in events:
            assert not handler(event, Context()).get("batchItemFailures")
    return set().union(*(needed(call.args[0].service, call.args[1], call.kwargs) for call in spy.mock_calls))


def queued(*keys):
    records = [{"s3": {"bucket": {"name": BUCKET}, "object": {"key": key}}} for key in keys]
    return {"Records": [{"messageId": "1", "body": json.dumps({"Records": records})}]}


@pytest.fixture
def deployed(aws_stores):
    """The empty stores that a stack begins with."""
    aws_stores.table.create()
    aws_stores.dense.create(aws_stores.embedder.dimension)
    return aws_stores


SEARCHES = [
    {"query": "refunds", "filter": {"year": 2026}},
    {"query": "refunds", "explain": True},
    {"operation": "documents", "ids": ["a"], "chunks": True},
    {"operation": "feedback", "query_id": "1", "id": "a#0"},
]
UPKEEP = [{"operation": name} for name in ("maintain", "reindex", "collect", "doctor", "sources")]


def test_the_search_role(deployed):
    operations.run(deployed, {"documents": [{"id": "a", "text": "Refunds take five days."}]})
    assert actions_of("search", SEARCHES) == allowed(Stack(), "SearchRole")


def test_the_search_role_with_a_reranker(deployed, monkeypatch):
    operations.run(deployed, {"documents": [{"id": "a", "text": "Refunds take five days."}]})
    monkeypatch.setenv("TWINRANK_RERANK_MODEL", RERANKER)
    stack = Stack(options={("Rerank", "Model"): RERANKER})
    assert actions_of("search", [{"query": "refunds", "rerank": True}]) == allowed(stack, "SearchRole")


@pytest.mark.usefixtures("s3_and_sqs")
def test_the_ingest_role(deployed, monkeypatch):
    boto3.client("s3").put_object(Bucket=BUCKET, Key="refunds.md", Body=b"Refunds take five days.")

    def events():
        yield queued("refunds.md", "gone.md")
        yield {"documents": [{"id": "a", "text": "Door code 7731"}]}
        yield {"operation": "delete", "ids": ["a"]}
        with monkeypatch.context() as patch:
            patch.setattr("twinrank.reindex.DEAD_LEAST", 1)  # so that `maintain` has work to queue
            yield from UPKEEP
        monkeypatch.setattr("twinrank.collect.grace", lambda stores: 0)
        yield {"operation": "collect"}

    assert actions_of("ingest", events()) == allowed(Stack(), "IngestRole")


@pytest.mark.usefixtures("s3_and_sqs")
def test_the_roles_with_an_attached_index(deployed, aws_env, monkeypatch):
    content = {"data": {"float32": [1] * 1024}, "metadata": {"_page_content": "Refunds", "year": 2026}}
    for keys in (range(500), range(500, 501)):  # two pages, so that the copy has to save its place
        vectors = [{"key": str(key), **content} for key in keys]
        Client("s3vectors").call(
            "put_vectors", indexArn=aws_env["TWINRANK_VECTOR_INDEX_ARN"], vectors=vectors
        )
    monkeypatch.setattr("twinrank.reindex.batch_size", lambda: 1)
    monkeypatch.setenv("TWINRANK_VECTOR_LAYOUT", ATTACHED["VectorLayout"])
    stack = Stack(**ATTACHED)
    assert actions_of("ingest", UPKEEP) == allowed(stack, "IngestRole")
    assert actions_of("search", SEARCHES) == allowed(stack, "SearchRole")
    assert not {"s3vectors:PutVectors", "s3vectors:DeleteVectors"} & allowed(stack, "IngestRole")


def test_the_source_names_no_call_that_the_roles_lack():
    """This catches a call on a path that the tests above do not take."""
    trees = [ast.parse(path.read_bytes()) for path in (ROOT / "layers/shared/twinrank/aws").glob("*.py")]
    words = {node.value for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant)}
    session = botocore.session.get_session()
    assert words & set(session.get_available_services()) == SERVICES

    named = {
        (service, operation)
        for service in SERVICES
        for operation in map(xform_name, session.get_service_model(service).operation_names)
        if operation in words - CREATION
    }
    stack = Stack(options={("Rerank", "Model"): RERANKER})
    granted = allowed(stack, "SearchRole") | allowed(stack, "IngestRole")
    assert {name for name in named if not needed(*name, {"TransactItems": []}) <= granted} == set()


@pytest.mark.parametrize("role", ["SearchRole", "IngestRole"])
def test_each_grant_names_its_own_resource(role):
    expected = {
        "bedrock": {
            "Fn::Sub": "arn:${AWS::Partition}:bedrock:${AWS::Region}::foundation-model/${EmbeddingModel}"
        },
        "dynamodb": "Catalog",
        "ec2": "*",
        "logs": role.replace("Role", "Logs"),
        "s3": ["Documents", {"Fn::Sub": "${Documents.Arn}/*"}],
        "s3vectors": "VectorIndex",
        "sqs": "IngestQueue",
    }
    for statement in statements(Stack(), role):
        for action in statement["Action"]:
            assert statement["Resource"] == expected[action.partition(":")[0]]
