"""Errors, named for what the caller can do about them."""


class TwinrankError(Exception):
    """A failure whose message is fit to show to a user."""


class InvalidRequest(TwinrankError):
    """The input is wrong, and sending it again will not help. The message names the field."""


class Misconfigured(TwinrankError):
    """A setting is missing, or disagrees with what is stored. The operator must act."""


class BackendUnavailable(TwinrankError):
    """A service failed. Step Functions matches this exact class name, so it has no subclasses.

    The message goes into logs and replies, so `reason` holds only our own words, a status or an
    error code. A service's own words may echo a query or a document: they go in `detail`, which
    only ingest reports and `doctor` show.
    """

    def __init__(
        self, backend: str, reason: str, *, retryable: bool = False, timeout: bool = False, detail: str = ""
    ) -> None:
        super().__init__(f"{backend}: {reason}")
        self.backend = backend
        self.reason = reason
        self.retryable = retryable
        self.timeout = timeout
        self.detail = detail


class InternalError(TwinrankError):
    """A fault of ours. The message gives its type and place, as its own words may hold users' text."""


def named(code: str, message: str, backend: str) -> TwinrankError:
    """The error that a remote twinrank reported. Any other code means that it was cut short."""
    for kind in (InvalidRequest, Misconfigured, InternalError):
        if code == kind.__name__:
            return kind(message)
    return BackendUnavailable(backend, message or code, retryable=True)
