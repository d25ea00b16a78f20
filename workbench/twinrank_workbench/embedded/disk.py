"""Files that one process at a time writes while any number read, and that survive a crash."""

import json
import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from twinrank.calls import time_left
from twinrank.errors import BackendUnavailable, Misconfigured
from twinrank.models import Json

Bytes = mmap.mmap | bytes


@contextmanager
def writing(backend: str, lock: Path) -> Iterator[None]:
    """Wait for other writers. The system frees the lock of a process that dies."""
    from filelock import FileLock, Timeout  # slow to import, and a search never needs it

    try:
        lock.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(lock).acquire(timeout=time_left(), poll_interval=0.01):
            yield
    except Timeout:
        raise BackendUnavailable(backend, "another writer is busy", retryable=True, timeout=True) from None
    except OSError as error:
        raise BackendUnavailable(backend, f"cannot write: {error.strerror}", detail=str(error)) from error


def append(path: Path, data: bytes) -> None:
    with path.open("ab") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def publish(path: Path, content: Json) -> None:
    """Replace a small file, so that a reader finds either the old one or the new."""
    draft = path.with_suffix(".draft")
    draft.unlink(missing_ok=True)
    append(draft, json.dumps(content).encode())
    draft.replace(path)


def read(path: Path | str) -> bytes:
    """A small file that every search reads, without the cost of pathlib and a buffer."""
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        return file.readall()


def versioned(path: Path, raw: bytes, version: int) -> Json:
    """What `publish` wrote, if this release can read the files that it describes."""
    content: Json = json.loads(raw)
    if content["version"] != version:
        raise Misconfigured(
            f"{path} has format version {content['version']}, and this release reads version {version}; "
            "use the release that wrote it, or index into a new folder"
        )
    return content


def mapped(path: Path) -> Bytes:
    """The file's present length, mapped. It stays readable if the file is removed."""
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if path.stat().st_size else b""
