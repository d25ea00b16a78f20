"""Where a command runs. Every operation is a JSON payload, so targets differ in transport alone."""

import json
import time
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from twinrank import calls, errors, replies
from twinrank.api import ROUTES, Api
from twinrank.errors import InvalidRequest, Misconfigured
from twinrank.models import Json
from twinrank.ports import Stores
from twinrank.ranklog import RankLog
from twinrank.settings import Settings

DEFAULT_FOLDER = ".twinrank"
DEMO_FOLDER = ".twinrank-demo"  # apart from the default, so the sample never mixes with real documents
RANK_LOG = "ranks.jsonl"
PROFILES = "profiles"
LONGEST_INVOCATION = 960  # seconds


class Target(ABC):
    name: str
    folder: Path | None = None
    stores: Stores | None = None
    profiles = Path(PROFILES)
    log_file: Path | None = None

    def log_group(self) -> str | None:
        """Where in CloudWatch Logs its searches go, if it can say."""
        return None

    @abstractmethod
    def call(self, payload: Json, *, log: bool = True) -> Json:
        """One round trip. With `log=False`, a search is not traffic: only a function logs it, as a probe."""

    def finish(self, payload: Json) -> Json:
        """Send a resumable operation until it is done, and return its last reply."""
        while "resume" in (reply := self.call(payload)):
            time.sleep(reply.get("wait", 0))
            payload = reply["resume"]
        return reply


class LocalTarget(Target):
    """The library itself, in this process, on a folder or on the AWS services."""

    stores: Stores

    def __init__(self, stores: Stores, settings: Settings, log: RankLog, folder: Path | None = None) -> None:
        self.name = str(folder or "aws")
        self.stores = stores
        self.folder = folder
        self.profiles = Path(settings.profiles or (folder / PROFILES if folder else PROFILES))
        self.api = Api(stores, replace(settings, profiles=str(self.profiles)), log)
        self._language = settings.language

    def call(self, payload: Json, *, log: bool = True) -> Json:
        if _reads(payload):
            return self.api.call(payload, log=log)
        from twinrank import operations

        return operations.run(self.stores, payload, language=self._language)


class StackTarget(Target):
    """A deployed stack's two functions, which is how a laptop outside the VPC does everything."""

    def __init__(self, stack: str) -> None:
        from twinrank.aws.clients import Client

        self.name = f"stack:{stack}"
        self._stack = stack
        self._cloudformation = Client("cloudformation")
        self._lambda = Client("lambda")

    @cached_property
    def outputs(self) -> dict[str, str]:
        described = calls.retry(lambda: self._cloudformation.call("describe_stacks", StackName=self._stack))
        outputs = {row["OutputKey"]: row["OutputValue"] for row in described["Stacks"][0].get("Outputs", [])}
        if not {"SearchFunction", "IngestFunction"} <= outputs.keys():
            raise Misconfigured(f"stack {self._stack} has no SearchFunction and IngestFunction outputs")
        return outputs

    def log_group(self) -> str | None:
        return self.outputs.get("LogGroup")

    def call(self, payload: Json, *, log: bool = True) -> Json:
        payload = _marked(payload, log)
        function = self.outputs["SearchFunction" if _reads(payload) else "IngestFunction"]
        body = json.dumps(
            {**payload, "max_reply_bytes": replies.LAMBDA_BYTES} if _reads(payload) else payload
        )
        with calls.deadline(LONGEST_INVOCATION):
            response = calls.retry(
                lambda: self._lambda.call("invoke", FunctionName=function, Payload=body), attempts=4
            )
        reply: Json = json.loads(response["Payload"].read())
        if "FunctionError" in response:
            raise errors.named(reply.get("errorType", ""), reply.get("errorMessage", ""), function)
        return reply


class HttpTarget(Target):
    def __init__(self, url: str) -> None:
        from twinrank.client import Client

        self.name = url
        self._client = Client(url)

    def call(self, payload: Json, *, log: bool = True) -> Json:
        if not _reads(payload):
            raise InvalidRequest(f"--target {self.name} only reads; use --target stack:NAME for this")
        return dict(self._client.call(_marked(payload, log)))


def open_target(spec: str | None, *, create: bool = False) -> Target:
    spec = spec or DEFAULT_FOLDER
    if spec.startswith("stack:"):
        return StackTarget(spec.removeprefix("stack:"))
    if spec.startswith(("https://", "http://")):
        return HttpTarget(spec)
    if "://" in spec:
        raise InvalidRequest(f"--target {spec}: give a folder, aws, stack:NAME or an https:// address")
    settings = Settings.from_environment()
    if spec == "aws":
        from twinrank.wiring import aws_stores

        return _logging(aws_stores(settings), settings, None)
    from twinrank_workbench.embedded.engine import open_stores

    folder = Path(spec).expanduser()
    if create:
        _own_folder(folder)
    elif not folder.is_dir() or not any(folder.glob("catalog.*")):
        demo = f" (the demo's is {DEMO_FOLDER})" if Path(DEMO_FOLDER).is_dir() else ""
        raise Misconfigured(
            f"there is no index in {folder}; run `twinrank index PATH`, or name one with --target{demo}"
        )
    return _logging(open_stores(folder), settings, folder)


def _logging(stores: Stores, settings: Settings, folder: Path | None) -> Target:
    file = (folder or _own_folder(Path(f"{DEFAULT_FOLDER}-aws"))) / RANK_LOG
    target = LocalTarget(stores, settings, RankLog.to_file(file, query_text=settings.log_query_text), folder)
    target.log_file = file
    return target


def _own_folder(folder: Path) -> Path:
    """Make a folder that git ignores, as it will hold users' text."""
    if not folder.is_dir():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
    return folder


def _marked(payload: Json, log: bool) -> Json:
    return payload if log or "query" not in payload else {**payload, "probe": True}


def _reads(payload: Json) -> bool:
    return payload.get("operation", "search") in ROUTES
