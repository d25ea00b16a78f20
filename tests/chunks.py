"""Chunks, terms and random filters, for tests that talk to a store directly."""

from twinrank import filters
from twinrank.models import Chunk, LexicalQuery, Term

KEYS = ["tenant", "a.b", "a", "größe x:y", "source", "document_id"]
STRINGS = ["", "a", "A", "a b", "5", "5.0", "007", "true", "True", "東京", "x" * 300, "x" * 301, "*"]
STRINGS += ["2024-01-01T00:00:00Z", "2024-01-01T01:00:00+01:00", "d3", "s1"]
NUMBERS = [0, -0.0, 1, 5, 5.0, 7, -1, -2, 1.5, -1.5, 0.1, 0.1 + 2**-55, 5e-324, 2**53, 2**53 - 1, -(2**53)]
SCALARS = [*STRINGS, *NUMBERS, True, False]


def chunk(name, text="tea", revision=None, position=0, **metadata):
    revision = revision or f"r-{name}"
    return Chunk(
        f"{revision}#{position}", f"{name}#{position}", name, revision, "Title", "s1", text, metadata
    )


def add(store, index, chunks):
    store.add(index, chunks, [{"body": item.text.split()} for item in chunks])


def words(text):
    return LexicalQuery(text, [Term("body", word, 1) for word in text.split()])


def names(candidates):
    return [candidate.chunk.document_id for candidate in candidates]


def random_metadata(random):
    def value():
        if random.random() < 0.25:
            return random.sample(random.choice([STRINGS, NUMBERS]), random.randint(1, 3))
        return random.choice(SCALARS)

    return {key: value() for key in KEYS if random.random() < 0.6}


def random_filter(random, keys=KEYS):
    def raw(room):
        if room and random.random() < 0.5:
            return {random.choice(["$and", "$or"]): [raw(room - 1) for _ in range(random.randint(1, 3))]}
        operator = random.choice(["$eq", "$ne", "$in", "$nin", "$exists", *filters.COMPARISONS])
        if operator in ("$in", "$nin"):
            operand = random.sample(SCALARS, random.randint(1, 4))
        elif operator == "$exists":
            operand = random.random() < 0.5
        else:
            operand = random.choice(NUMBERS if operator in filters.COMPARISONS else SCALARS)
        return {random.choice(keys): {operator: operand}}

    return filters.parse(raw(2))
