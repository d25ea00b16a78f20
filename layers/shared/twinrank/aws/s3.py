"""Objects in S3 as sources of documents, and the events that hint at a change to one."""

import io
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import IO
from urllib.parse import unquote_plus

from twinrank import calls
from twinrank.aws.clients import Client
from twinrank.errors import BackendUnavailable, InvalidRequest
from twinrank.models import Document, Json, Problem
from twinrank.readers import files, sidecars

RANGE_BYTES = 8 * 2**20
# Each invocation parses a file up to where the last one stopped, and must have time left to go on.
MAX_BYTES = 256 * 2**20


@dataclass
class S3Object:
    """`name` is `s3://BUCKET/KEY`, and a file that is one document has the key as its id."""

    client: Client
    name: str

    def read(self) -> Iterator[Document | Problem]:
        bucket, _, key = self.name.removeprefix("s3://").partition("/")
        with tempfile.SpooledTemporaryFile(RANGE_BYTES) as file:
            try:
                if not (first := self._first_range(bucket, key)):
                    return
                self._download(bucket, key, first, file)
                beside = self._first_range(bucket, key + sidecars.SUFFIX)
            except InvalidRequest as error:
                yield Problem(self.name, str(error))
                return
            yield from files.read(file, key, self.name, beside["Body"] if beside else None, MAX_BYTES)

    def _download(self, bucket: str, key: str, first: Json, file: IO[bytes]) -> None:
        size = int(first.get("ContentRange", "/0").rpartition("/")[2])
        if reason := files.refusal(key, size, MAX_BYTES):
            raise InvalidRequest(reason)
        file.write(first["Body"].read())
        while file.tell() < size:
            # If the object is replaced meanwhile, this fails instead of joining two versions.
            file.write(self._range(bucket, key, file.tell(), IfMatch=first["ETag"])["Body"].read())

    def _first_range(self, bucket: str, key: str) -> Json | None:
        """None only if S3 says that the key is absent. A missing bucket or permission deletes nothing."""
        try:
            return self._range(bucket, key, 0)
        except BackendUnavailable as error:
            if error.reason.startswith(("NoSuchKey", "KeyTooLong")):
                return None
            if error.reason.startswith("InvalidRange"):
                return {"Body": io.BytesIO()}  # an empty object has no first byte
            if error.reason.startswith("InvalidObjectState"):
                raise InvalidRequest("the object is archived; upload it again in a readable class") from None
            raise

    def _range(self, bucket: str, key: str, start: int, **conditions: str) -> Json:
        span = f"bytes={start}-{start + RANGE_BYTES - 1}"
        get = partial(self.client.call, "get_object", Bucket=bucket, Key=key, Range=span, **conditions)
        reply = calls.retry(get)
        return {**reply, "Body": io.BytesIO(reply["Body"].read())}


def hinted(event: Json) -> list[str]:
    """The objects to read again, whatever the event says happened. A sidecar stands for its document."""
    if event.get("Event") == "s3:TestEvent":
        return []
    if event.get("source") == "aws.s3":
        bucket, key = event["detail"]["bucket"]["name"], event["detail"]["object"]["key"]
        # Reading an absent key is harmless, so both spellings serve, whether or not it came encoded.
        places = [(bucket, spelling) for spelling in dict.fromkeys((key, unquote_plus(key)))]
    else:
        records = [record["s3"] for record in event["Records"]]
        places = [(s3["bucket"]["name"], unquote_plus(s3["object"]["key"])) for s3 in records]
    return [f"s3://{bucket}/{key.removesuffix(sidecars.SUFFIX)}" for bucket, key in places]


def wanted(name: str) -> bool:
    """`aws s3 sync` also uploads pictures, `.git` and `.env`."""
    return not name.endswith("/") and files.supported(name) and not any(map(files.hidden, name.split("/")))
