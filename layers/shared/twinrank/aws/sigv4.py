"""SigV4 for what botocore does not call: Quickwit behind an IAM front, and our own API."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from requests.structures import CaseInsensitiveDict
from requests_aws4auth import AWS4Auth


class _UnsignedPayload(AWS4Auth):  # type: ignore[misc]
    """VPC Lattice refuses the body hash that the library always writes."""

    def get_canonical_headers(self, req: Any, include: Any = None) -> Any:
        req.headers["x-amz-content-sha256"] = "UNSIGNED-PAYLOAD"
        return super().get_canonical_headers(req, include)


def signed_headers(
    method: str,
    url: str,
    body: bytes | None,
    headers: Mapping[str, str],
    service: str,
    region: str,
    credentials: Any,
) -> dict[str, str]:
    # Signing changes the signer, so threads cannot share one.
    signer = _UnsignedPayload if service == "vpc-lattice-svcs" else AWS4Auth
    request = SimpleNamespace(method=method, url=url, body=body, headers=CaseInsensitiveDict(headers))
    signer(region=region, service=service, refreshable_credentials=credentials)(request)
    return dict(request.headers)
