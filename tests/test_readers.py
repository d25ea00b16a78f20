"""Every format, as people save it, and broken."""

import gzip
import io
import json
import zipfile

import docx
import pypdfium2
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from twinrank.models import Document, Problem
from twinrank.readers import files


def read(name, content, sidecar=None):
    content = content.encode() if isinstance(content, str) else content
    beside = None if sidecar is None else io.BytesIO(sidecar.encode())
    return list(files.read(io.BytesIO(content), name, f"docs/{name}", beside))


def pdf(*lines):
    """One page, with a bookmark to its first line. PDFium rebuilds the table of offsets."""
    shown = "".join(f"({line}) Tj T* " for line in lines)
    stream = f"BT /F 10 Tf 14 TL 40 700 Td {shown}ET"
    objects = [
        "<</Type/Catalog/Pages 2 0 R/Outlines 5 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents 4 0 R"
        "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>",
        f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream",
        "<</First 6 0 R/Last 6 0 R>>",
        f"<</Title({lines[0]})/Parent 5 0 R>>",
    ]
    body = "".join(f"{number} 0 obj\n{content}\nendobj\n" for number, content in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF".encode()


def saved(document):
    document.save(out := io.BytesIO())
    return out.getvalue()


SAMPLES = {
    "a.md": "---\ntitle: Café\nyear: 2024\n---\n# Refunds\n\nFive days.\n",
    "a.txt": "Café\n\nFive days.\n",
    "a.py": "# café\ndef f():\n    return 1\n",
    "a.html": "<title>Café</title>\n<p>Five\ndays.</p>\n",
    "a.csv": 'id,text,year\na,"Café,\nopen",2024\nb,Shut,2023\n',
    "a.json": '[\n{"id": "a", "text": "Café"}\n]\n',
    "a.jsonl": '{"id": "a", "text": "Café"}\n{"_id": 2, "text": "b\u2028c"}\n',
}
SAVES = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "blank lines": lambda text: f"\n{text}\n\n".encode(),
    "no last newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("save", SAVES)
def test_a_file_as_people_save_it_reads_like_a_clean_one(name, save):
    clean = read(name, SAMPLES[name])
    assert clean and all(isinstance(item, Document) for item in clean)
    assert read(name, SAVES[save](SAMPLES[name])) == clean


@pytest.mark.parametrize("name", SAMPLES)
def test_gzip_and_capitals_in_the_name_change_nothing(name):
    packed = read(f"{name.upper()}.GZ", gzip.compress(SAMPLES[name].encode()))
    assert [item.text for item in packed] == [item.text for item in read(name, SAMPLES[name])]


@pytest.mark.parametrize("name", SAMPLES)
def test_an_empty_file_holds_nothing(name):
    assert read(name, "") == []


@pytest.mark.parametrize(
    ("content", "title", "metadata", "text"),
    [
        (
            "---\nTitle: 2024\ntags: [a]\nday: 1970-01-02\n---\nHi",
            "2024",
            {"tags": ["a"], "day": 86400},
            "Hi",
        ),
        ("---\nland: NO\nzip: 010\nat: 1:30\n---\nHi", "g", {"land": "NO", "zip": "010", "at": "1:30"}, "Hi"),
        ('+++\ntitle = "T"\n[og]\nkind = 1\n+++\nHi', "T", {"og.kind": 1}, "Hi"),
        ("---\n---\nHi", "g", {}, "Hi"),
        ("---\nJust a line.\n---\nHi", "g", {}, None),
        ("```\n# comment\n```\n\n# The *real* `one`", "The real one", {}, None),
        ("Underlined\n===\n\nHi", "Underlined", {}, None),
    ],
)
def test_markdown_gives_its_title_and_front_matter(content, title, metadata, text):
    assert read("g.md", content) == [Document("g.md", text or content, title, "docs/g.md", metadata)]


def test_html_gives_what_a_reader_sees():
    page = """<meta charset="windows-1252"><title>Café</title>
        <nav>Home <script>x</script></nav><style>p{}</style>
        <h2>Re<b>funds</b></h2><p>Five\n days &amp; more<!-- no --></p><p hidden>no</p><ul><li>a<li>b</ul>
        <table><tr><th>x<th>y<tr><td>1<td>2</table><pre>if a:\n  b</pre>"""
    [document] = read("a.html", page.encode("cp1252"))
    assert document.title == "Café"
    assert (
        document.text == "## Refunds\n\nFive days & more\n\n- a\n- b\n\nx | y\n1 | 2\n\n```\nif a:\n  b\n```"
    )
    assert read("a.html", "<span>" * 3000 + "deep")[0].text == "deep"


def test_html_keeps_words_apart_and_reads_folded_sections():
    page = "<button>Yes</button><button>No</button><p hidden=until-found>Answer</p><pre>a<br>b</pre>"
    assert read("a.html", page)[0].text == "Yes No\n\nAnswer\n\n```\na\nb\n```"


def test_pdf_gives_headings_and_paragraphs():
    content = pdf(
        "Refunds", "Money goes back to the card that paid for the item with-", "in five days.", "Ask us."
    )
    [document] = read("a.pdf", content)
    paragraph = "Money goes back to the card that paid for the item within five days."
    assert document.text == f"# Refunds\n\n{paragraph}\n\nAsk us."


def test_a_scanned_pdf_is_reported():
    scan = pypdfium2.PdfDocument.new()
    scan.new_page(100, 100)
    assert "OCR" in read("scan.pdf", saved(scan))[0].message


def test_docx_gives_headings_tables_and_tracked_changes():
    word = docx.Document()
    word.add_heading("Refunds", 0)
    word.add_heading("Time", 2)
    paragraph = word.add_paragraph("It takes ")._p
    paragraph.append(parse_xml(f"<w:del {nsdecls('w')}><w:r><w:delText>ten</w:delText></w:r></w:del>"))
    paragraph.append(parse_xml(f"<w:ins {nsdecls('w')}><w:r><w:t>five</w:t></w:r></w:ins>"))
    word.add_paragraph("Cards", "List Bullet")
    for cell, text in zip(word.add_table(1, 2).rows[0].cells, "ab", strict=True):
        cell.text = text
    [document] = read("a.docx", saved(word))
    assert (document.title, document.text) == (
        "Refunds",
        "# Refunds\n\n## Time\n\nIt takes five\n\n- Cards\n\na | b",
    )


@pytest.mark.parametrize(
    "content",
    [
        'id,text,price,zip,new\na,"Tea, hot","1,200.5",01234,true\nb,Milk,n/a,99999,false',
        "sep=;\nID;Text;price;zip;new\na;Tea, hot;1.200,50;01234;TRUE\n;;;;\nb;Milk;;99999;FALSE",
        "Price list\t\t\n\n id \ttext\tprice\tzip\tnew\t\n"
        "a\tTea, hot\t1200.5\t01234\tTrue\nb\tMilk\t\t99999\tfalse",
    ],
)
def test_csv_columns_are_typed_whole_in_any_dialect(content):
    assert [(row.id, row.text, row.metadata) for row in read("a.csv", content)] == [
        ("a", "Tea, hot", {"price": 1200.5, "zip": "01234", "new": True}),
        ("b", "Milk", {"zip": "99999", "new": False}),
    ]


@pytest.mark.parametrize(
    ("delimiter", "cells", "values"),
    [
        (",", ['"1,500"', "7"], [1500, 7]),
        (",", ["1.500", "7"], [1.5, 7]),
        (",", ['"1,500"', '"0,5"'], [1.5, 0.5]),
        (",", ["1.2E+01", "#DIV/0!"], [12, None]),
        (";", ["1.500", "7"], [1500, 7]),
        (";", ["1,500", "7"], [1.5, 7]),
        (";", ["1.500", "2.25"], [1.5, 2.25]),
        (";", ["1\xa0500", "-2 000,5"], [1500, -2000.5]),
        (";", ["1.5", "2,5"], ["1.5", "2,5"]),
    ],
)
def test_a_columns_other_cells_or_else_the_delimiter_settle_its_decimal_sign(delimiter, cells, values):
    content = "".join(
        f"{text}{delimiter}{cell}\n" for text, cell in [("text", "n"), *zip("ab", cells, strict=True)]
    )
    assert [row.metadata.get("n") for row in read("a.csv", content)] == values


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("Item,,,Stock\nsku,name,kind,left\nA,Kettle,hot,3", "sku: A\nname: Kettle\nkind: hot\nleft: 3"),
        (",name,,left\n0,Kettle,hot,3", "name: Kettle\ncolumn 3: hot\nleft: 3"),
    ],
)
def test_group_headings_are_skipped_and_a_column_without_a_name_is_kept(content, text):
    assert [row.text for row in read("a.csv", content)] == [text]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "ID,name\n17,Kettle\n0,Cup\nKX-9,Pot"),
        ("a.json", '[{"ID": 17, "name": "Kettle"}, {"ID": 0, "name": "Cup"}, {"ID": "KX-9", "name": "Pot"}]'),
    ],
)
def test_a_tables_serial_ids_hold_within_its_file_and_every_id_is_searchable(name, content):
    found = read(name, content)
    assert [row.id for row in found] == [f"{name}:17", f"{name}:0", "KX-9"]
    assert found[2].text == "ID: KX-9\nname: Pot"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", f"name,stock,about\nKettle,12,{'hot ' * 600}"),
        ("a.json", json.dumps([{"name": "Kettle", "stock": 12, "about": ("hot " * 600).strip()}])),
    ],
)
def test_a_record_without_text_or_id_is_described_by_its_fields(name, content):
    [row] = read(name, content)
    assert (row.id, row.metadata) == (f"{name}:1", {"name": "Kettle", "stock": 12})
    assert row.text.startswith("name: Kettle\nstock: 12\nabout: hot hot")


@pytest.mark.parametrize(
    ("content", "found"),
    [
        ('{"id": "a", "text": "x"}', [("a", "x")]),
        ('{"count": 1, "documents": [{"id": "a", "text": "x"}]}', [("a", "x")]),
        ('{"id": "a", "text": "x"}\n{"id": "b", "text": "y"}', [("a", "x"), ("b", "y")]),
        ('{"port": "caf\\u00e9"}', [("a.json", '{\n  "port": "café"\n}')]),
    ],
)
def test_json_holds_rows_or_is_one_document(content, found):
    assert [(item.id, item.text) for item in read("a.json", content)] == found


def test_bad_rows_are_reported_by_line_and_the_rest_load():
    lines = [b'{"id":"a","text":"x"}', b"", b"{oops", b'{"id":"b"}', b'{"id":"c","text":"\xe9"}', b"[" * 9999]
    first, *problems, last = read("a.jsonl", b"\n".join([*lines, b'{"id":"z","text":"x"}']))
    assert (first.id, last.id) == ("a", "z")
    assert [(p.source, p.line, p.document_id) for p in problems] == [
        ("docs/a.jsonl", line, name) for line, name in [(3, None), (4, "b"), (5, None), (6, None)]
    ]
    first, wide, last, open_quote = read("a.csv", 'id,text\na,"x\ny"\nb,x,y\nc,x\nd,"x\ne,x\n')
    assert (first.id, wide.line, last.id, open_quote.line) == ("a", 4, "c", 6)


def zipped(size):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        archive.writestr("word/document.xml", "x")
        archive.infolist()[0].file_size = size
    return out.getvalue()


def word_file_with(part, content):
    whole = zipfile.ZipFile(io.BytesIO(saved(docx.Document())))
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for name in whole.namelist():
            archive.writestr(name, content if name == part else whole.read(name))
    return out.getvalue()


LAUGHS = "".join(f"k{n + 1}: &k{n + 1} [{', '.join([f'*k{n}'] * 30)}]\n" for n in range(6))
BROKEN = [
    ("a.md", b"ok\ncaf\xe9", "not UTF-8", 2),
    ("a.txt", b"text\0\1", "NUL", 1),
    ("a.md", "---\na: 1\ntitle: Help: now\n---\nHi", "not valid YAML", 3),
    ("a.md", "---\na: !!python/name:os.getcwd\n---\nHi", "not valid YAML", 2),
    ("a.md", "---\nday: 2024-13-45\n---\nHi", "month", 2),
    ("a.md", f"---\nk0: &k0 x\n{LAUGHS}---\nHi", "metadata is over", None),
    ("a.md", "---\na: !!bool 7\n---\nHi", "front matter is not valid:", 2),
    ("a.json", '[\n{"id": }]', "not valid JSON", 2),
    ("a.jsonl", '[\n{"id": "a"}\n]', "one object on each line", 1),
    ("a.csv", "id,x,x\n1,2,3", "same name", 1),
    ("a.html", b"<p>ok\ncaf\xe9", "not UTF-8", 2),
    ("a.docx", word_file_with("word/document.xml", "<other/>"), "not a readable Word file", None),
    ("a.pdf", "<html>", "not a readable PDF", None),
    ("a.docx", "plain", "not a readable Word file", None),
    ("a.docx", zipped(1), "not a readable Word file", None),
    ("a.docx", zipped(2**30), "unpacks to over 256 MiB", None),
    ("a.jsonl.gz", gzip.compress(SAMPLES["a.jsonl"].encode())[:-9], "cut short", None),
    ("a.jsonl.gz", "plain", "damaged", None),
    ("a.txt.gz", gzip.compress(b" " * 2**20) * 4000, "over 32 MiB", None),
    ("a.jsonl.gz", gzip.compress(b"\n" * 2**20) * 40, "200 times its size", None),
    ("a.png", "x", "not a type", None),
]


@pytest.mark.parametrize(("name", "content", "message", "line"), BROKEN, ids=[case[2] for case in BROKEN])
def test_a_broken_file_gives_one_problem_that_names_the_cause(name, content, message, line):
    [problem] = read(name, content)
    assert message in problem.message
    assert problem == Problem(f"docs/{name}", problem.message, line)


TYPED = {
    "team": {"value": {"type": "STRING", "stringValue": "ops"}, "includeForEmbedding": True},
    "year": {"value": {"type": "NUMBER", "numberValue": 1999}},
    "open": {"value": {"type": "BOOLEAN", "booleanValue": False}},
    "tags": {"value": {"type": "STRING_LIST", "stringListValue": ["a"]}},
}
SIMPLE = {"team": "ops", "year": 1999, "open": False, "tags": ["a"]}


@pytest.mark.parametrize("sidecar", [{"metadataAttributes": TYPED}, {"metadataAttributes": SIMPLE}, SIMPLE])
def test_a_sidecar_gives_metadata_to_all_of_its_file_but_yields_to_it(sidecar):
    assert read("a.md", SAMPLES["a.md"], json.dumps(sidecar))[0].metadata == SIMPLE | {"year": 2024}
    assert [row.metadata for row in read("a.jsonl", SAMPLES["a.jsonl"], json.dumps(sidecar))] == [SIMPLE] * 2


@pytest.mark.parametrize(
    "sidecar",
    [
        "{",
        "[]",
        '{"a": {"value": {"type": "DATE"}}}',
        '{"a": {"value": {"stringValue": "b"}}}',
        " " * 300_000,
    ],
    ids=len,
)
def test_a_broken_sidecar_keeps_its_document_out(sidecar):
    [problem] = read("a.md", "Private", sidecar)
    assert problem.source == "docs/a.md.metadata.json"
