"""botocore clients that make one attempt, over our transport, and fail with our errors."""

import io
import os
import re
import threading
from collections.abc import Mapping
from functools import cache
from types import SimpleNamespace
from typing import Any

import botocore.session
from botocore import exceptions
from botocore.awsrequest import AWSResponse
from botocore.config import Config
from botocore.parsers import ResponseParserError
from pydantic_core import from_json, to_json

from twinrank.aws import transport
from twinrank.errors import BackendUnavailable, Misconfigured, TwinrankError
from twinrank.models import Json

# These pass with time, although their status says that the request was at fault.
_PASSING = re.compile(
    "Throttl|ProvisionedThroughputExceeded|RequestLimitExceeded|RequestTimeout|ModelError"
    "|TransactionConflict|TransactionInProgress"
)
# DynamoDB's model marks no member as required, but a reply without these is not "nothing found".
_EXPECTED = {"BatchGetItem": ["Responses"], "Query": ["Items"], "Scan": ["Items"]}
# botocore visits every float and attribute in Python, which costs a search more than all our own work.
# As we use them, these operations hold no blobs or dates, so their JSON goes in and out as it is.
_PLAIN = {"BatchGetItem", "GetVectors", "ListVectors", "PutVectors", "QueryVectors"}
_SETUP_ERRORS = (
    exceptions.NoCredentialsError,
    exceptions.PartialCredentialsError,
    exceptions.NoRegionError,
    exceptions.InvalidRegionError,
    exceptions.ProfileNotFound,
    exceptions.ConfigParseError,
)
_lock = threading.RLock()  # a botocore session is not thread-safe; its clients are


class Client:
    """One AWS service. A reply is read whole, so fetch a large S3 object by ranges."""

    def __init__(self, service: str, region: str | None = None) -> None:
        self.service = service
        self._region = region
        self._raw: Any = None

    @property
    def raw(self) -> Any:
        """The botocore client, made on first use."""
        if self._raw is None:
            with _lock:
                self._raw = self._raw or self._create()
        return self._raw

    def call(self, operation: str, **params: Any) -> Json:
        try:
            reply: Json = getattr(self.raw, operation)(**params)
        except (exceptions.ClientError, exceptions.BotoCoreError, ResponseParserError) as error:
            raise _failure(self.service, error) from error
        return reply

    def _create(self) -> Any:
        # Our models have checked the parameters, and botocore's check would visit every float.
        config = Config(retries={"total_max_attempts": 1}, parameter_validation=False)
        client = _session().create_client(self.service, self._region or default_region(), config=config)
        self._ca_bundle = _session().get_config_variable("ca_bundle") or ""
        # Not a `before-send` handler: all of those run, so a call that moto had answered would go out too.
        client._endpoint.http_session = SimpleNamespace(send=self._send)
        if "json" in client.meta.service_model.resolved_protocol:
            client.meta.events.register("before-parameter-build", _set_plain_aside)
            client.meta.events.register("before-call", _put_plain_back)
            client.meta.events.register("before-parse", self._check)
        return client

    def _send(self, request: Any) -> Any:
        body = request.body.read() if hasattr(request.body, "read") else request.body
        reply = transport.send(
            self.service,
            request.method,
            request.url,
            body.encode() if isinstance(body, str) else body,
            request.headers,
            ca_bundle=self._ca_bundle,
        )
        return AWSResponse(request.url, reply.status, reply.headers, _Body(reply.body))

    def _check(
        self, operation_model: Any, response_dict: Json, customized_response_dict: Json, **_: Any
    ) -> None:
        """botocore reads a proxy's page or half a reply as a success with nothing in it."""
        status = response_dict["status_code"]
        if status < 300 and operation_model.has_streaming_output:
            return
        try:
            body = from_json(response_dict["body"] or b"{}", cache_strings="keys")
        except ValueError:
            body = None
        if status >= 300:
            if not isinstance(body, dict):
                response_dict["body"] = b"{}"
            return
        shape = operation_model.output_shape
        expected = _EXPECTED.get(operation_model.name) or (shape.required_members if shape else [])
        if not isinstance(body, dict) or any(body.get(member) is None for member in expected):
            raise malformed(self.service)
        if operation_model.name in _PLAIN:
            response_dict["body"] = b"{}"
            customized_response_dict.update(body)


def malformed(backend: str) -> BackendUnavailable:
    return BackendUnavailable(backend, "malformed reply", retryable=True)


def default_region() -> str | None:
    with _lock:
        return os.environ.get("AWS_REGION") or _session().get_config_variable("region") or None


def sign(
    method: str,
    url: str,
    body: bytes | None,
    headers: Mapping[str, str],
    service: str,
    region: str | None = None,
) -> dict[str, str]:
    """The headers, with a SigV4 signature by the current credentials."""
    from twinrank.aws.sigv4 import signed_headers  # it loads requests, which a plain start-up is spared

    try:
        with _lock:
            credentials = _session().get_credentials()
        if credentials is None:
            raise exceptions.NoCredentialsError
        if not (region := region or default_region()):
            raise exceptions.NoRegionError
        return signed_headers(method, url, body, headers, service, region, credentials)
    except (exceptions.ClientError, exceptions.BotoCoreError) as error:
        raise _failure("credentials", error) from error


@cache
def _session() -> Any:
    return botocore.session.get_session()


def _set_plain_aside(params: Json, model: Any, context: Json, **_: Any) -> None:
    if model.name in _PLAIN:
        context["plain_body"] = to_json(params)
        tables = params.get("RequestItems")  # their names choose DynamoDB's endpoint
        params.clear()
        if tables is not None:
            params["RequestItems"] = {name: {} for name in tables}


def _put_plain_back(params: Json, context: Json, **_: Any) -> None:
    if "plain_body" in context:
        params["body"] = context["plain_body"]
        params["headers"].setdefault("Content-Type", "application/json")


class _Body(io.BytesIO):
    def stream(self) -> list[bytes]:
        return [self.read()]


def _failure(backend: str, error: Any) -> TwinrankError:
    if isinstance(error, _SETUP_ERRORS):
        return Misconfigured(f"AWS set-up for {backend}: {error}")
    if isinstance(error, ResponseParserError):
        return malformed(backend)
    if not isinstance(error, exceptions.ClientError):
        return BackendUnavailable(backend, type(error).__name__, detail=str(error))
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    described = error.response.get("Error", {})
    code = str(described.get("Code") or "")
    reason = f"{code} (HTTP {status})" if re.fullmatch(r"[A-Z][A-Za-z0-9.]{1,80}", code) else f"HTTP {status}"
    retryable = status in (408, 429) or status >= 500 or bool(_PASSING.match(code))
    return BackendUnavailable(
        backend, reason, retryable=retryable, detail=str(described.get("Message") or "")
    )
