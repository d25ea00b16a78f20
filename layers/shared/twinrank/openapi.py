"""The API's OpenAPI document, made from the contract. Print it with `python -m twinrank.openapi`."""

import json
from typing import Any, Literal

from pydantic import TypeAdapter
from typing_extensions import TypedDict

from twinrank.api import ROUTES
from twinrank.contract import MAX_BODY_BYTES
from twinrank.models import Json

VERSION = "1"
_OPERATIONS: dict[str, tuple[str, Json]] = {
    "search": ("Search both legs and fuse their ranks", {"query": "how do I rotate a key?", "limit": 5}),
    "feedback": (
        "Log a click on a hit",
        {"query_id": "0b8f6c1e-5d0a-4c53-9a44-6f1f2f7f3f10", "id": "keys.md#0"},
    ),
    "documents": ("Say which documents are indexed", {"ids": ["keys.md"]}),
}
_FAILURES = {
    "400": f"InvalidRequest: the message names the field. A body holds at most {MAX_BODY_BYTES} bytes.",
    "500": "Misconfigured or InternalError: the operator must act.",
    "503": "BackendUnavailable: try again.",
}
_GATEWAY = {
    "403": "From the gateway: the signature is missing or wrong, or lacks execute-api:Invoke.",
    "429": "From the gateway: throttled; try again.",
}


class Error(TypedDict):
    code: str
    message: str


class ErrorReply(TypedDict):
    error: Error


def document(*, deployed: bool = True) -> Json:
    """Of the deployed API, or of `twinrank serve`, which needs no signature."""
    models = [ErrorReply, *(model for pair in ROUTES.values() for model in pair)]
    mode: Literal["validation"] = "validation"
    adapters: list[tuple[type, Any, TypeAdapter[Any]]] = [
        (model, mode, TypeAdapter(model)) for model in models
    ]
    references, shared = TypeAdapter.json_schemas(adapters, ref_template="#/components/schemas/{model}")

    def content(model: type, **more: Json) -> Json:
        return {"content": {"application/json": {"schema": references[model, mode], **more}}}

    failures = {status: {"description": text, **content(ErrorReply)} for status, text in _FAILURES.items()}
    if deployed:
        failures |= {status: {"description": text} for status, text in _GATEWAY.items()}
    paths = {
        f"/{name}": {
            "post": {
                "operationId": name,
                "summary": _OPERATIONS[name][0],
                "requestBody": {"required": True, **content(request, example=_OPERATIONS[name][1])},
                "responses": {
                    "200": {"description": "Done.", **content(reply)},
                    **dict(sorted(failures.items())),
                },
            }
        }
        for name, (request, reply) in ROUTES.items()
    }
    description = "Hybrid retrieval: S3 Vectors and Quickwit, fused by reciprocal rank."
    result: Json = {
        "openapi": "3.1.0",
        "info": {"title": "twinrank", "version": VERSION, "description": description},
        "paths": paths,
        "components": {"schemas": shared["$defs"]},
    }
    if deployed:
        result["servers"] = [{"url": "{address}", "variables": {"address": _ADDRESS}}]
        result["security"] = [{"sigv4": []}]
        result["components"]["securitySchemes"] = {"sigv4": _SIGV4}
    return result


_ADDRESS = {
    "default": "https://API_ID.execute-api.REGION.amazonaws.com/STAGE",
    "description": "The API's address, from the stack's outputs",
}
_SIGV4 = {
    "type": "apiKey",
    "in": "header",
    "name": "Authorization",
    "description": "AWS Signature Version 4, for the service execute-api",
    "x-amazon-apigateway-authtype": "awsSigv4",
}

if __name__ == "__main__":
    print(json.dumps(document(), indent=2))
