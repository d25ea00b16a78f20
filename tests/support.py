"""What tests share besides fixtures."""

import json
import re
import zlib
from dataclasses import dataclass

from twinrank.ranklog import RankLog
from twinrank.settings import Settings
from twinrank_workbench.targets import LocalTarget


class ToyEmbedder:
    """A hashed bag of words: texts that share words are close. It records what it was given."""

    window = 2000
    batch_size = 32
    concurrency = 1

    def __init__(self, model="", dimension=64):
        self.model = model or "toy"
        self.dimension = dimension
        self.texts = []

    def measure(self, text):
        return len(text)

    def embed_query(self, text):
        self.texts.append(text)
        vector = [0.001] * self.dimension
        for word in re.findall(r"\w+", text.lower()):
            vector[zlib.crc32(word.encode()) % self.dimension] += 1
        norm = sum(value * value for value in vector) ** 0.5
        return [value / norm for value in vector]

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]


class LoggedTarget(LocalTarget):
    """A target whose rank log a test can read."""

    def __init__(self, stores, folder, **settings):
        settings = Settings(**{"deadline_ms": 30_000, "profiles": str(folder / "profiles"), **settings})
        self.log_path = folder / "test-ranks.jsonl"
        super().__init__(stores, settings, RankLog.to_file(self.log_path, query_text=settings.log_query_text))

    @property
    def events(self):
        return [json.loads(line) for line in self.log_path.open()] if self.log_path.exists() else []


@dataclass
class Context:
    """What Lambda passes to a handler."""

    remaining_ms: int = 60_000
    aws_request_id: str = "request-1"
    function_name: str = "twinrank"
    memory_limit_in_mb: int = 1024
    invoked_function_arn: str = "arn:aws:lambda:us-east-1:123456789012:function:twinrank"

    def get_remaining_time_in_millis(self):
        return self.remaining_ms
