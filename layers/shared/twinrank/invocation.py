"""Lambda's two ways of calling the API: an API Gateway event, or the payload itself."""

import base64
import binascii
import json
from collections.abc import Callable
from typing import Any

from twinrank import replies
from twinrank.api import Api, failure, http
from twinrank.errors import InvalidRequest, TwinrankError
from twinrank.models import Json

SMALLEST_REPLY = 200 * 1024


def respond(event: Any, api: Callable[[], Api]) -> Json:
    """Errors become statuses for API Gateway. A direct caller gets them raised, for `Retry` to match."""
    if isinstance(event, dict) and "httpMethod" in event:
        try:
            # The last segment, as a custom domain puts its base path in front.
            route = (event.get("path") or "").rstrip("/").rpartition("/")[2]
            status, body = http(api().call, event["httpMethod"], route, _body(event))
        except TwinrankError as error:
            status, body = failure(error)
        headers = {"Content-Type": "application/json", "X-Content-Type-Options": "nosniff"}
        if status == 405:
            headers["Allow"] = "POST"
        return {"statusCode": status, "headers": headers, "body": json.dumps(body), "isBase64Encoded": False}
    limit = replies.STEP_FUNCTIONS_BYTES
    if isinstance(event, dict) and "max_reply_bytes" in event:
        event = dict(event)
        limit = event.pop("max_reply_bytes")
        if not isinstance(limit, int) or not SMALLEST_REPLY <= limit <= replies.LAMBDA_BYTES:
            raise InvalidRequest(f"max_reply_bytes: must be from {SMALLEST_REPLY} to {replies.LAMBDA_BYTES}")
    return replies.fit(api().call(event), limit)


def _body(event: Json) -> bytes:
    body = event.get("body") or ""
    if not isinstance(body, str):
        raise InvalidRequest("body: in an API Gateway event it is a string that holds the JSON")
    try:
        return base64.b64decode(body) if event.get("isBase64Encoded") else body.encode()
    except (binascii.Error, ValueError):
        raise InvalidRequest("body: is not valid UTF-8 or base64") from None
