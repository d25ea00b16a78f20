"""A documents bucket and an ingest queue, on a moto server that another process can reach too."""

from contextlib import contextmanager

import boto3
import pytest
import urllib3
from moto.server import ThreadedMotoServer

from twinrank.aws.queue import QUEUE_VARIABLE

BUCKET = "documents"


@contextmanager
def moto_server():
    """Gives its address. moto's state belongs to the process, so it is cleared afterwards."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    url = "http://{}:{}".format(*server.get_host_and_port())
    try:
        yield url
    finally:
        urllib3.request("POST", f"{url}/moto-api/reset")
        server.stop()


@pytest.fixture
def s3_and_sqs(aws_env, monkeypatch):
    """Gives `aws_env` with their settings added, and applies those too."""
    with moto_server() as url:
        boto3.client("s3", endpoint_url=url).create_bucket(Bucket=BUCKET)
        queue = boto3.client("sqs", endpoint_url=url).create_queue(QueueName="ingest")["QueueUrl"]
        added = {"AWS_ENDPOINT_URL_S3": url, "AWS_ENDPOINT_URL_SQS": url, QUEUE_VARIABLE: queue}
        for name, value in added.items():
            monkeypatch.setenv(name, value)
        yield aws_env | added
