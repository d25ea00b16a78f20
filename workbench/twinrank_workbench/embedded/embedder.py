"""A sentence embedding model run by ONNX Runtime, from the Hugging Face hub or a folder."""

import os
import threading
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from twinrank.errors import Misconfigured
from twinrank.models import Vector

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"  # the fp32 ONNX export of sentence-transformers/all-MiniLM-L6-v2
DEFAULT_DIMENSION = 384
MAX_TOKENS = 256
BATCH_TOKENS = 1024  # larger batches fall out of the CPU's cache, and run slower

_TOKENIZER = "tokenizer.json"
_WEIGHTS = "onnx/model.onnx"


class LocalEmbedder:
    """Mean-pooled unit vectors. `model` is a hub name or a folder; nothing loads until it is needed."""

    window = MAX_TOKENS - 2  # the tokenizer adds a mark at each end
    batch_size = 128
    concurrency = 1  # one call already uses every core

    def __init__(self, model: str = "") -> None:
        folder = Path(model).expanduser()
        self.model = str(folder.resolve()) if model and folder.is_dir() else model or DEFAULT_MODEL
        self._loading = threading.Lock()
        self._session: Any = None
        self.dimension = DEFAULT_DIMENSION if self.model == DEFAULT_MODEL else len(self.embed_query("a"))

    def measure(self, text: str) -> int:
        return len(self._tokenizer.encode(text, add_special_tokens=False, truncation=None).ids)

    def embed_query(self, text: str) -> Vector:
        return self.embed_documents([text])[0]

    def embed_documents(self, texts: Sequence[str]) -> list[Vector]:
        tokens = [self._tokenizer.encode(text).ids for text in texts]
        vectors: dict[int, Vector] = {}
        for batch in _batches([len(ids) for ids in tokens]):
            vectors.update(zip(batch, self._run([tokens[n] for n in batch]), strict=True))
        return [vectors[n] for n in range(len(texts))]

    def _run(self, tokens: list[list[int]]) -> list[Vector]:
        import numpy as np

        ids = np.zeros((len(tokens), max(map(len, tokens))), dtype=np.int64)
        mask = np.zeros_like(ids)
        for row, held in enumerate(tokens):
            ids[row, : len(held)] = held
            mask[row, : len(held)] = 1
        session = self._loaded()
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        states = session.run(None, {wanted.name: inputs[wanted.name] for wanted in session.get_inputs()})[0]
        pooled = (states * mask[:, :, None].astype(np.float32)).sum(axis=1)
        return list((pooled / np.linalg.norm(pooled, axis=1, keepdims=True)).tolist())

    @cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer, Truncation

        path = self._file(_TOKENIZER)
        try:
            tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # the library raises nothing narrower
            raise Misconfigured(f"{path} is not a tokenizer: {error}") from error
        tokenizer.padding = None
        tokenizer.truncation = Truncation(max_length=MAX_TOKENS)
        return tokenizer.compile()

    def _loaded(self) -> Any:
        with self._loading:
            if self._session is None:
                import onnxruntime

                options = onnxruntime.SessionOptions()
                # Idle threads would otherwise spin, and take the cores that the other leg needs.
                options.add_session_config_entry("session.intra_op.allow_spinning", "0")
                path = self._file(_WEIGHTS)
                try:
                    self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
                except Exception as error:  # the library's errors share no narrower base
                    raise Misconfigured(f"{path} is not an ONNX model: {error}") from error
            return self._session

    def _file(self, name: str) -> Path:
        if not Path(self.model).is_absolute():
            return _cached(self.model, name) or _download(self.model, name)
        for path in (Path(self.model, name), Path(self.model, Path(name).name)):
            if path.is_file():
                return path
        raise Misconfigured(f"the embedding model's folder {self.model} has no {name}")


def _batches(lengths: list[int]) -> Iterator[list[int]]:
    """Positions, grouped by length so that little of a batch is padding."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    start = 0
    while start < len(order):
        count = max(1, BATCH_TOKENS // lengths[order[start]])
        yield order[start : start + count]
        start += count


def _cached(model: str, name: str) -> Path | None:
    """Look in the hub's cache by its documented layout: importing the client would slow every search."""
    home = os.environ.get("HF_HOME") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    cache = Path(os.environ.get("HF_HUB_CACHE") or Path(home, "hub")).expanduser()
    snapshots = cache / f"models--{model.replace('/', '--')}" / "snapshots"
    main = snapshots.with_name("refs") / "main"
    path = snapshots / main.read_text().strip() / name if main.is_file() else None
    return path if path and path.is_file() else None


def _download(model: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(model, name))
    except Exception as error:  # the hub's, the HTTP client's or the disk's
        raise Misconfigured(
            f"could not get {name} of the embedding model {model} from the Hugging Face hub "
            f"({type(error).__name__}); check the name and the connection, or name a folder that holds "
            f"{_TOKENIZER} and {_WEIGHTS}"
        ) from error
