"""The one place that turns settings into AWS backends. Nothing here makes a call."""

from twinrank.aws.bedrock import BedrockEmbedder, BedrockReranker
from twinrank.aws.dynamodb import DynamoTable
from twinrank.aws.quickwit import Quickwit
from twinrank.aws.quickwit_attached import AttachedQuickwit
from twinrank.aws.s3vectors import S3Vectors
from twinrank.errors import Misconfigured
from twinrank.ports import Stores
from twinrank.settings import Settings


def aws_stores(settings: Settings) -> Stores:
    settings.require("vector_index_arn", "quickwit_url", "catalog_table")
    if settings.quickwit_layout and not settings.vector_layout:
        raise Misconfigured(
            "TWINRANK_QUICKWIT_LAYOUT needs TWINRANK_VECTOR_LAYOUT: ids must match in both indexes"
        )
    return Stores(
        embedder=BedrockEmbedder(settings),
        dense=S3Vectors(settings),
        lexical=AttachedQuickwit(settings) if settings.quickwit_layout else Quickwit(settings),
        table=DynamoTable(settings),
        reranker=BedrockReranker(settings) if settings.rerank_model else None,
        dense_attached=bool(settings.vector_layout),
        lexical_attached=bool(settings.quickwit_layout),
    )
