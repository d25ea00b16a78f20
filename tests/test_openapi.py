"""The OpenAPI document: current, valid, and true of the running API."""

import json
from pathlib import Path

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.serving import served_fixture  # noqa: F401
from twinrank import openapi
from twinrank.api import ROUTES

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


def test_the_saved_document_is_current_and_valid():
    saved = json.loads((Path(__file__).parents[1] / "docs/openapi.json").read_text())
    assert saved == openapi.document(), "run: python -m twinrank.openapi > docs/openapi.json"
    schemathesis.openapi.from_dict(saved).validate()


@pytest.mark.parametrize("mode", list(schemathesis.GenerationMode), ids=lambda mode: mode.value)
@pytest.mark.parametrize("route", ROUTES)
def test_generated_requests_get_documented_replies_and_never_a_500(served, route, mode):
    operation = schemathesis.openapi.from_url(f"{served.url}/openapi.json")[f"/{route}"]["POST"]
    statuses = set()

    @settings(max_examples=60 if route == "search" else 15, suppress_health_check=list(HealthCheck))
    @given(operation.as_strategy(mode))
    def ask(case):
        statuses.add(case.call_and_validate(base_url=served.url, checks=CHECKS).status_code)

    ask()
    assert (200 if mode == schemathesis.GenerationMode.POSITIVE else 400) in statuses
