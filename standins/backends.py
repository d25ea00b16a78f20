"""All four back ends together, and the settings that point at them."""

import uuid
from contextlib import ExitStack
from typing import Self

from standins.bedrock import BedrockStandIn, Embed
from standins.dynamodb import DynamoDbStandIn
from standins.quickwit import QuickwitStandIn
from standins.s3vectors import ARN_PREFIX, S3VectorsStandIn
from standins.server import Server


class Backends:
    """Use it as a context manager. With `quickwit_url`, a real Quickwit takes its stand-in's place."""

    def __init__(self, quickwit_url: str | None = None, embed: Embed | None = None) -> None:
        self.s3vectors = Server(S3VectorsStandIn())
        self.bedrock = Server(BedrockStandIn(embed))
        self.dynamodb = Server(DynamoDbStandIn())
        self.quickwit = Server(QuickwitStandIn())
        self.servers = {
            name: getattr(self, name) for name in ("s3vectors", "bedrock", "dynamodb", "quickwit")
        }
        self._quickwit_url = quickwit_url
        self._running = ExitStack()

    def __enter__(self) -> Self:
        for server in self.servers.values():
            self._running.enter_context(server)
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def heal(self) -> None:
        for server in self.servers.values():
            server.heal()

    def environment(self) -> dict[str, str]:
        """Settings for a new, empty set of stores."""
        name = f"twinrank-{uuid.uuid4().hex[:12]}"
        return {
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_SESSION_TOKEN": "testing",
            "AWS_REGION": "us-east-1",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": self.s3vectors.url,  # a call to any other service is refused there
            "AWS_ENDPOINT_URL_S3VECTORS": self.s3vectors.url,
            "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": self.bedrock.url,
            "AWS_ENDPOINT_URL_BEDROCK_AGENT_RUNTIME": self.bedrock.url,
            "AWS_ENDPOINT_URL_DYNAMODB": self.dynamodb.url,
            "TWINRANK_VECTOR_INDEX_ARN": f"{ARN_PREFIX}twinrank/index/{name}",
            "TWINRANK_CATALOG_TABLE": name,
            "TWINRANK_QUICKWIT_URL": self._quickwit_url or self.quickwit.url,
            "TWINRANK_QUICKWIT_INDEX": name,
        }
