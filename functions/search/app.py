"""The search function, for API Gateway, Step Functions and `sam local invoke`."""

# ruff: noqa: E402
import gc

gc.disable()  # imports make no garbage, and looking for it is a twelfth of a cold start

import os
from functools import cache
from typing import Any

from aws_lambda_powertools import Logger
from aws_lambda_powertools.utilities.typing import LambdaContext

from twinrank import calls, invocation, ranklog
from twinrank.api import Api
from twinrank.models import Json
from twinrank.settings import Settings
from twinrank.wiring import aws_stores

gc.freeze()
gc.enable()

MARGIN_MS = 250  # to rank, log and reply once the legs have had their time

logger = Logger(
    service=os.environ.get("POWERTOOLS_SERVICE_NAME") or ranklog.SERVICE, logger_formatter=ranklog.formatter()
)


@cache
def api() -> Api:
    settings = Settings.from_environment()
    log = ranklog.RankLog(logger, query_text=settings.log_query_text, metrics=True)
    return Api(aws_stores(settings), settings, log)


def handler(event: Any, context: LambdaContext) -> Json:
    # Not `inject_lambda_context`, which one environment variable turns into a log of every query.
    logger.append_keys(function_request_id=context.aws_request_id)
    with calls.deadline((context.get_remaining_time_in_millis() - MARGIN_MS) / 1000):
        return invocation.respond(event, api)
