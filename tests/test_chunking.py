import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import ToyEmbedder
from twinrank import chunking
from twinrank.errors import Misconfigured
from twinrank.models import Document
from twinrank_workbench.embedded.embedder import LocalEmbedder


class Counting(ToyEmbedder):
    def __init__(self, window, size=len):
        super().__init__()
        self.window, self.size, self.measured = window, size, 0

    def measure(self, text):
        self.measured += len(text)
        return self.size(text)


def split(text, window=100, title=""):
    return chunking.split(Document("d", text, title), Counting(window))


def assert_whole_and_fitting(text, title, embedder):
    chunks = chunking.split(Document("d", text, title), embedder)
    rest = iter("".join(chunks))
    assert all(character in rest for character in "".join(text.split()))
    for chunk in chunks:
        assert chunk in text and len(chunk) <= chunking.MAX_CHARACTERS
        assert embedder.measure(chunking.embedding_input(title, chunk, embedder)) <= embedder.window


bits = st.sampled_from(
    ["word ", "End. ", "\n", "\n\n", "\r\n\r\n", "\n\n# Head\n", "漢" * 70, "。", " " * 150]
)
sizes = st.sampled_from([len, lambda text: len(text.encode()), lambda text: len(text) ** 2 // 50])


@given(st.lists(st.one_of(bits, st.text()), max_size=60).map("".join), st.text(max_size=300), sizes)
def test_chunks_hold_all_the_text_and_fit_with_the_title(text, title, size):
    assert_whole_and_fitting(text, title, Counting(80, size))


def test_short_and_empty_documents():
    assert split(" One.\n\nTwo.\n") == ["One.\n\nTwo."]
    assert split(" \n") == []
    assert split("", title="Title") == [""]
    assert chunking.embedding_input("Title", "", ToyEmbedder()) == "Title"


def test_a_chunk_ends_before_a_heading_rather_than_fill_up():
    first, second = (
        "# One\n\n" + "alpha beta. " * 5 + "End.",
        "# Two\n\nShort.\n\n" + "gamma delta. " * 5 + "End.",
    )
    assert split(f"{first}\n\n{second}") == [first, second]


def test_a_heading_stays_with_what_follows_it():
    text = "\n\n".join(f"# Part {n}\n\n" + "Some words here. " * n for n in range(1, 12))
    assert not [chunk for chunk in split(text) if chunk.splitlines()[-1].startswith("#")]


def test_a_long_paragraph_is_cut_between_sentences():
    chunks = split(" ".join(f"This is sentence {n}." for n in range(40)))
    assert len(chunks) > 5 and all(chunk.startswith("This") and chunk.endswith(".") for chunk in chunks)


def test_a_wide_window_still_gives_passages():
    assert 1500 < max(map(len, split("Some words. " * 2000, window=32_000))) <= chunking.MAX_CHARACTERS


@pytest.mark.parametrize("unit", ["漢", "word ", "line\n", "Para.\n\n"])
def test_the_text_is_measured_a_bounded_number_of_times(unit):
    embedder, text = Counting(250), unit * 20_000
    chunking.split(Document("d", text, "Title"), embedder)
    assert embedder.measured < 8 * len(text)


@pytest.mark.model
def test_the_real_model_reads_every_chunk_whole():
    assert_whole_and_fitting("漢字" * 10_000 + "x" * 3000, "A long title " * 100, LocalEmbedder())


@pytest.mark.model
def test_the_real_model_finds_meaning_whatever_the_batch():
    embedder = LocalEmbedder()
    texts = ["a car", "word " * 400, "an automobile", "", "a banana"]
    car, _, automobile, _, banana = vectors = embedder.embed_documents(texts)
    assert len(car) == embedder.dimension
    assert vectors == [pytest.approx(embedder.embed_query(text), abs=1e-5) for text in texts]
    near, far = (sum(a * b for a, b in zip(car, other, strict=True)) for other in (automobile, banana))
    assert 1 > near > 0.8 > 0.5 > far


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(Misconfigured, match=r"has no tokenizer\.json"):
        LocalEmbedder(str(tmp_path))
    (tmp_path / "tokenizer.json").write_text("{")
    with pytest.raises(Misconfigured, match="is not a tokenizer"):
        LocalEmbedder(str(tmp_path))


def test_a_model_that_cannot_be_had_is_named(tmp_path, monkeypatch):
    def offline(model, name):
        raise ConnectionError

    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(Misconfigured, match=r"all-MiniLM-L6-v2.*connection"):
        LocalEmbedder().embed_query("a")
