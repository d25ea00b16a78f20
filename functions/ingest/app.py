"""The ingest function: S3 events from SQS, the schedule, and direct payloads for every write."""

import os
from functools import cache
from typing import Any

from aws_lambda_powertools import Logger
from aws_lambda_powertools.utilities.typing import LambdaContext

from twinrank import calls, ranklog
from twinrank.aws.queue import QUEUE_VARIABLE, Worker
from twinrank.models import Json
from twinrank.settings import Settings
from twinrank.wiring import aws_stores

MARGIN_MS = 1000  # to log and reply once the work has stopped

logger = Logger(
    service=os.environ.get("POWERTOOLS_SERVICE_NAME") or ranklog.SERVICE, use_rfc3339=True, utc=True
)


@cache
def worker() -> Worker:
    settings = Settings.from_environment()
    return Worker(aws_stores(settings), os.environ.get(QUEUE_VARIABLE, ""), logger, settings.language)


def handler(event: Any, context: LambdaContext) -> Json:
    logger.append_keys(function_request_id=context.aws_request_id)
    with calls.deadline((context.get_remaining_time_in_millis() - MARGIN_MS) / 1000):
        return worker().handle(event)
