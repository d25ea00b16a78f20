"""HTTP for every service: pooled, verified, one attempt, and over by the deadline.

A socket timeout bounds each read, so a reply that trickles in never trips it. Here every read and
write gets only the time that is left, which frees the thread and socket of an abandoned call.
"""

import http.client
import io
import os
import socket
import ssl
import time
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3 import exceptions
from urllib3.connection import HTTPConnection, HTTPSConnection

from twinrank.calls import deadline, time_left
from twinrank.errors import BackendUnavailable, Misconfigured

POOL_SIZE = 64  # idle connections kept for each service
IDLE_SECONDS = 50  # a load balancer forgets a connection after 60, while a frozen Lambda hears nothing
WRITE_BYTES = 16384  # one TLS record


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


def send(
    backend: str,
    method: str,
    url: str,
    body: bytes | None,
    headers: Mapping[str, str],
    *,
    ca_bundle: str = "",
) -> Response:
    """Return the reply, whatever its status. A redirect is not followed: it would resend a signed body."""
    scheme, host = urlsplit(url)[:2]
    pools = _pools(scheme, host, ca_bundle)
    try:
        with deadline(time_left()):
            reply = pools.urlopen(
                method,
                url,
                body=body,
                headers=headers,
                timeout=_time_allowed(),
                retries=False,
                redirect=False,
                decode_content=False,
            )
    except (exceptions.HTTPError, OSError) as error:
        failure = _failure(backend, error)
        if not failure.timeout:
            pools.clear()  # what broke this connection has probably broken its idle neighbours
        raise failure from error
    return Response(reply.status, reply.headers, reply.data)


def _failure(backend: str, error: Exception) -> BackendUnavailable:
    causes = (error, *error.args)
    # urllib3 counts a refused connection among its timeouts.
    if isinstance(error, exceptions.NameResolutionError):
        reason = "host name not found"
    elif isinstance(error, exceptions.NewConnectionError):
        reason = "cannot connect"
    elif any(isinstance(cause, TimeoutError | exceptions.TimeoutError) for cause in causes):
        return BackendUnavailable(backend, "timed out", retryable=True, timeout=True)
    elif any(isinstance(cause, ssl.SSLCertVerificationError) for cause in causes):
        return BackendUnavailable(backend, "TLS certificate not trusted", detail=str(error))
    elif isinstance(error, exceptions.ProxyError):
        reason = "cannot get through the proxy"
    else:
        reason = "connection broken"
    return BackendUnavailable(backend, reason, retryable=True, detail=str(error))


def _time_allowed() -> float:
    if left := time_left():
        return left
    raise TimeoutError


class _Reader(io.RawIOBase):
    def __init__(self, sock: socket.socket, stream: Any) -> None:
        self._socket, self._stream = sock, stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> Any:
        self._socket.settimeout(_time_allowed())
        return self._stream.readinto(buffer)

    def close(self) -> None:
        self._stream.close()
        super().close()


class _Reply(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **options: Any) -> None:
        super().__init__(sock, *args, **options)
        self.fp = io.BufferedReader(_Reader(sock, self.fp.detach()))


class _Connection(HTTPConnection):
    response_class = _Reply
    _used = 0.0  # by the wall clock, which also runs while Lambda is frozen

    @property
    def is_connected(self) -> bool:
        return time.time() - self._used < IDLE_SECONDS and super().is_connected

    def send(self, data: Any) -> None:
        if self.sock is None:
            self.connect()
        self._used = time.time()
        for start in range(0, len(data), WRITE_BYTES):
            self.sock.settimeout(_time_allowed())
            super().send(data[start : start + WRITE_BYTES])


class _SecureConnection(_Connection, HTTPSConnection):
    def _new_conn(self) -> socket.socket:
        sock = super()._new_conn()
        sock.settimeout(max(time_left(), 0.001))  # for the handshake
        return sock


class _Pool(urllib3.HTTPConnectionPool):
    ConnectionCls = _Connection


class _SecurePool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _SecureConnection


@lru_cache(maxsize=32)
def _pools(scheme: str, host: str, ca_bundle: str) -> urllib3.PoolManager:
    options: dict[str, Any] = {"maxsize": POOL_SIZE}
    if scheme == "https":
        bundle = ca_bundle or os.environ.get("AWS_CA_BUNDLE") or os.environ.get("REQUESTS_CA_BUNDLE")
        options["ssl_context"] = _trust(bundle)
    pools: urllib3.PoolManager
    if proxy := _proxy(scheme, host):
        login = urllib3.util.parse_url(proxy).auth
        pools = urllib3.ProxyManager(
            proxy, proxy_headers=urllib3.make_headers(proxy_basic_auth=login and unquote(login)), **options
        )
    else:
        pools = urllib3.PoolManager(**options)
    pools.pool_classes_by_scheme = {"http": _Pool, "https": _SecurePool}
    return pools


def _proxy(scheme: str, host: str) -> str | None:
    proxy = getproxies().get(scheme)
    if not proxy or urlsplit(f"//{host}").hostname in ("localhost", "127.0.0.1", "::1") or proxy_bypass(host):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


@lru_cache(maxsize=8)
def _trust(bundle: str | None) -> ssl.SSLContext:
    """One context for all services, as loading the roots takes tens of milliseconds."""
    import certifi

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        context.load_verify_locations(bundle or certifi.where())
    except OSError as error:
        raise Misconfigured(f"cannot read the CA bundle {bundle}: {error.strerror}") from error
    return context
