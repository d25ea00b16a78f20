"""What the templates promise, and that they agree with the code."""

import json
import re
from dataclasses import fields
from unittest import mock

import botocore.session
import pytest

from tests.cloudformation import ATTACHED, OWN_QUICKWIT, ROOT, Stack, load
from twinrank.api import ROUTES
from twinrank.aws import bedrock, layouts
from twinrank.aws.clients import Client
from twinrank.settings import Settings, variable

LAYOUT = {"QuickwitIndex": "theirs", "QuickwitLayout": '{"id": "key", "text": "body"}'}
TEMPLATES = ["template.yaml", "templates/starter.yaml", "templates/monitoring.yaml"]


def declared(*kinds):
    resources = [resource for name in TEMPLATES for resource in load(name)["Resources"].values()]
    found = [resource for resource in resources if resource["Type"] in kinds]
    assert found
    return found


@pytest.mark.parametrize(
    "parameters", [{}, OWN_QUICKWIT, ATTACHED, OWN_QUICKWIT | ATTACHED, OWN_QUICKWIT | ATTACHED | LAYOUT]
)
def test_a_right_mix_of_parameters_is_accepted(parameters):
    stack = Stack(**parameters)
    assert stack.refusals() == []
    resources = stack.resources()
    assert ("Starter" in resources) == ("QuickwitUrl" not in parameters)
    assert ("VectorIndex" in resources) == ("Documents" in resources) == ("VectorIndexArn" not in parameters)
    assert {"SearchFunction", "IngestFunction", "Catalog"} <= resources.keys()


@pytest.mark.parametrize(
    ("parameters", "missing"),
    [
        (OWN_QUICKWIT | {"SubnetIds": [""]}, "SubnetIds"),
        (OWN_QUICKWIT | {"SecurityGroupIds": [""]}, "SecurityGroupIds"),
        (OWN_QUICKWIT | {"QuickwitUrl": ""}, "QuickwitUrl"),
        (ATTACHED | LAYOUT, "QuickwitUrl"),
        (OWN_QUICKWIT | LAYOUT, "VectorIndexArn"),
        (OWN_QUICKWIT | {"QuickwitIndex": "theirs"}, "QuickwitLayout"),
        (OWN_QUICKWIT | ATTACHED | LAYOUT | {"QuickwitIndex": ""}, "QuickwitIndex"),
        (ATTACHED | {"VectorLayout": ""}, "VectorLayout"),
        (ATTACHED | {"VectorIndexArn": ""}, "VectorIndexArn"),
    ],
)
def test_a_wrong_mix_is_refused_by_the_name_of_what_is_missing(parameters, missing):
    [refusal] = Stack(**parameters).refusals()
    assert missing in refusal


def test_the_models_and_sizes_on_offer_are_those_of_the_embedder():
    parameters = load("template.yaml")["Parameters"]
    accepted = {
        (model, size)
        for model in parameters["EmbeddingModel"]["AllowedValues"]
        for size in parameters["EmbeddingDimension"]["AllowedValues"]
        if not Stack(EmbeddingModel=model, EmbeddingDimension=str(size)).refusals()
    }
    assert accepted == {
        (model, size) for model, family in bedrock.MODELS.items() for size in family.dimensions
    }


def test_every_preset_can_be_named():
    pattern = load("template.yaml")["Parameters"]["VectorLayout"]["AllowedPattern"]
    assert all(re.fullmatch(pattern, layout) for layout in [*layouts.PRESETS, '{"text": "body"}', ""])
    assert not re.fullmatch(pattern, "langchain")


def test_the_stores_are_made_as_the_code_would_make_them(aws_stores):
    keys = Stack().properties("VectorIndex")["MetadataConfiguration"]["NonFilterableMetadataKeys"]
    assert keys == list(layouts.NON_FILTERABLE)

    with mock.patch.object(Client, "call", autospec=True, side_effect=Client.call) as call:
        aws_stores.table.create()
    [request] = [made.kwargs for made in call.mock_calls if made.args[1] == "create_table"]
    del request["TableName"]
    assert request.items() <= Stack().properties("Catalog").items()


def test_every_variable_that_sam_local_must_override_is_declared(aws_env):
    overridden = {name for name in aws_env if name.startswith(("TWINRANK_", "AWS_ENDPOINT_URL"))}
    settings = {variable(field.name) for field in fields(Settings)}
    assert overridden | settings <= Stack().environment("IngestFunction").keys()


def test_the_deployed_environment_is_valid_and_redirects_nothing(monkeypatch):
    environment = Stack(**OWN_QUICKWIT, **ATTACHED).environment("SearchFunction")
    settings = Settings.from_environment(environment)
    assert (settings.embedding_dimension, settings.log_query_text, settings.rerank_model) == (1024, False, "")

    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    client = botocore.session.get_session().create_client("s3vectors")
    assert client.meta.endpoint_url.startswith("https://s3vectors.us-east-1.")


def test_stores_outlive_the_stack():
    for store in declared(
        "AWS::S3::Bucket", "AWS::S3Vectors::VectorBucket", "AWS::S3Vectors::Index", "AWS::DynamoDB::Table"
    ):
        assert (store["DeletionPolicy"], store["UpdateReplacePolicy"]) == ("RetainExceptOnCreate", "Retain")


def test_an_update_cannot_swap_in_an_empty_vector_index():
    """A new size replaces the index, which CloudFormation cannot do under the same name."""
    names = {Stack(EmbeddingDimension=size).properties("VectorIndex")["IndexName"] for size in ("256", "512")}
    assert len(names) == 1


def test_two_stacks_on_one_cluster_never_share_an_index():
    assert "TableName" not in Stack().properties("Catalog")  # so CloudFormation makes up a unique one
    assert Stack(**OWN_QUICKWIT).environment("IngestFunction")["TWINRANK_QUICKWIT_INDEX"] == "Catalog"
    theirs = Stack(**OWN_QUICKWIT, **ATTACHED, **LAYOUT)
    assert theirs.environment("SearchFunction")["TWINRANK_QUICKWIT_INDEX"] == "theirs"


def test_logs_expire():
    assert all("RetentionInDays" in group["Properties"] for group in declared("AWS::Logs::LogGroup"))
    assert all(
        "LoggingConfig" in function["Properties"] for function in declared("AWS::Serverless::Function")
    )


def test_nothing_is_public():
    api = Stack().properties("SearchApi")
    assert api["Auth"]["DefaultAuthorizer"] == "AWS_IAM"
    assert api["MethodSettings"][0]["ThrottlingRateLimit"] > 0
    for bucket in declared("AWS::S3::Bucket"):
        assert list(bucket["Properties"]["PublicAccessBlockConfiguration"].values()) == [True] * 4
    for group in declared("AWS::EC2::SecurityGroup"):
        for rule in group["Properties"].get("SecurityGroupIngress", []):
            assert rule["SourceSecurityGroupId"] in ({"Ref": "FunctionGroup"}, {"Ref": "QuickwitGroup"})


def test_the_starter_never_runs_two_quickwit_tasks():
    service = Stack("templates/starter.yaml").properties("Quickwit")
    assert (service["DesiredCount"], service["DeploymentConfiguration"]["MaximumPercent"]) == (1, 100)
    assert service["NetworkConfiguration"]["AwsvpcConfiguration"]["AssignPublicIp"] == "DISABLED"


def test_the_api_routes_are_those_of_the_code():
    events = Stack().properties("SearchFunction")["Events"].values()
    assert {event["Properties"]["Path"] for event in events} == {f"/{route}" for route in ROUTES}


def test_the_dashboard_shows_every_alarm():
    monitoring = Stack("templates/monitoring.yaml")
    widgets = json.loads(monitoring.properties("Dashboard")["DashboardBody"]["Fn::Sub"])["widgets"]
    alarms = monitoring.resources("AWS::CloudWatch::Alarm")
    assert widgets[0]["properties"]["alarms"] == [f"${{{name}.Arn}}" for name in alarms]


def test_the_pins_hold_names_and_versions_only():
    for line in (ROOT / "constraints.txt").read_text().splitlines():
        assert re.fullmatch(r"[a-z0-9.-]+==[\w.]+( ; [^/]+)?", line)
