import csv
import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from twinrank.errors import InvalidRequest
from twinrank_workbench import judgments, judgments_trec


def read(tmp_path, content):
    path = tmp_path / "judged.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return {query.text: (query.relevance, query.label) for query in judgments.read(path)}


@pytest.mark.parametrize(
    "content",
    [
        "query,document_id,relevance,kind\ncafé hours,007,2,product\ncafé hours,b c,,\n",
        "\ufeffQuery;Document ID;Relevance;Kind\r\n"
        "café hours;007;2,0;Product name\r\ncafé hours;b c;yes;\r\n;;;\r\n",
        "Our judgments\n\nkind\tquery\tdocument-id\tnote\trelevance\n"
        "product\tcafé hours\t007\tx\t2\n\tcafé hours\tb c\n",
        "sep=,\nquery, document_id, relevance, kind,,\n\n"
        ' "café hours", 007 , 2.0, product,,\ncafe\u0301  hours, b c',
        "query,document_id,relevance,kind\rcafé hours,007,2,product\rquery,document_id\rcafé hours,b c,1\r",
    ],
)
def test_a_csv_reads_alike_however_it_was_saved(tmp_path, content):
    assert read(tmp_path, content) == {"café hours": ({"007": 2, "b c": 1}, "product")}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,d,high\n", "line 2: relevance must be a whole number up to 100, not 'high'"),
        ("a,d,0.5\n", "line 2: relevance must be a whole number"),
        ("a,d,1.000\n", "line 2: relevance must be a whole number"),
        ("a,d,99999999999\n", "line 2: relevance must be a whole number"),
        ('"two\nlines",d,1\n,e,1\n', "line 4: the query is empty"),
        ("a,d,1\n\na,d,2\n", "line 4: 'd' is judged 2 here and 1 above"),
        ("a,d,1,code\na,e,1,product\n", "line 3: this query's kind is 'product' here and 'code' above"),
        ("tea, milk,d,1,code\n", "line 2: 5 cells under 4 columns; quote a cell that holds ','"),
        ("a,,1\n", "line 2: a relevance is given, but no document_id"),
        ('a,d,1\n"never closed,d,1\nb,e,1\n', "line 3: a quote is out of place"),
        ('"cold start" time,d,1\n', "line 2: a quote is out of place"),
        ("x" * 8001 + ",d,1\n", "line 2: query: String should have at most 8000"),
    ],
    ids=range(12),
)
def test_a_malformed_csv_is_refused_with_its_name_line_and_cause(tmp_path, rows, message):
    with pytest.raises(InvalidRequest) as refusal:
        read(tmp_path, "query,document_id,relevance,kind\n" + rows)
    assert f"judged.csv, {message}" in str(refusal.value)


def test_a_csv_needs_its_header_and_utf_8(tmp_path):
    with pytest.raises(InvalidRequest, match="line 1: no header; it needs the columns query and document_id"):
        read(tmp_path, "tea,d,1\n")
    with pytest.raises(InvalidRequest, match="line 3: not UTF-8"):
        read(tmp_path, "query,document_id\na,d\ncafé,d\n".encode("cp1252"))


def test_a_label_beats_the_classifier():
    assert judgments.JudgedQuery("1", "how do I reset it?", {}).kind == "question"
    assert judgments.JudgedQuery("1", "how do I reset it?", {}, "paraphrase").kind == "paraphrase"


def test_saving_changes_one_judgment_and_keeps_the_rest(tmp_path):
    path = tmp_path / "judged.csv"
    path.write_text("query;document_id;kind;note\ntea;a;product;keep me\ntea;b;;\ncocoa;;;\n")
    judgments.save(path, "tea", "a", 2)
    judgments.save(path, " tea ", "b", None)
    judgments.save(path, "cocoa", "c", 0)
    judgments.save(path, "milk", "d", 1)
    assert list(csv.reader(path.read_text("utf-8-sig").splitlines(), delimiter=";")) == [
        ["query", "document_id", "kind", "note", "relevance"],
        ["tea", "a", "product", "keep me", "2"],
        ["cocoa", "c", "", "", "0"],
        ["milk", "d", "", "", "1"],
    ]


def test_saving_leaves_a_file_that_it_cannot_read_untouched(tmp_path):
    path = tmp_path / "notes.csv"
    path.write_text("something,else\n1,2\n")
    with pytest.raises(InvalidRequest):
        judgments.save(path, "tea", "a", 1)
    assert path.read_text() == "something,else\n1,2\n"


AWKWARD = st.text("=+-@'\",;\t\n aé", min_size=1, max_size=6).map(str.strip).filter(bool)


@given(query=AWKWARD, id=AWKWARD)
def test_saved_text_is_no_formula_and_comes_back_whole(tmp_path_factory, query, id):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    path.unlink(missing_ok=True)
    judgments.save(path, query, id, 1)
    with path.open(encoding="utf-8-sig", newline="") as file:
        assert not any(cell.startswith(tuple("=+-@\t\r")) for row in csv.reader(file) for cell in row)
    [found] = judgments.read(path)
    assert (found.text, found.relevance) == (" ".join(query.split()), {id: 1})


def trec(tmp_path, topics, qrels):
    (tmp_path / "topics").write_text(topics)
    (tmp_path / "qrels.gz").write_bytes(gzip.compress(qrels.encode()))
    found = judgments_trec.read(tmp_path / "topics", tmp_path / "qrels.gz")
    return [(query.id, query.text, query.relevance) for query in found]


@pytest.mark.parametrize(
    "topics",
    [
        "<top>\n<num> Number: 051\n<title> Topic: R&D\n tax\n\n<desc> Description:\nlong\n</top>\n",
        '<?xml version="1.0"?><topics><topic number="51"><query>R&amp;D tax</query></topic></topics>',
        '"51"\t"R&D tax"\n',
        "\ufeffqid\tquery\r\n51\tR&D tax\r\n52\tunjudged\r\n",
        '{"_id": 51, "text": "R&D tax", "metadata": {}}\n\n{"_id": "52", "text": ""}\n',
    ],
)
@pytest.mark.parametrize(
    "qrels",
    [
        "51 0 my notes.md 2\n51  Q0\tjunk -2\n",
        "query-id\tcorpus-id\tscore\r\n51\tmy notes.md\t2\r\n51\tjunk\t0\r\n",
        "51\tmy notes.md\t2\n51\tjunk\t0",
    ],
)
def test_topics_and_qrels_read_alike_in_every_form(tmp_path, topics, qrels):
    assert trec(tmp_path, topics, qrels) == [("51", "R&D tax", {"my notes.md": 2, "junk": 0})]


@pytest.mark.parametrize(
    ("topics", "qrels", "message"),
    [
        ("1\ta\n", "1 0 d 1\n1 d\n", "qrels.gz, line 2: expected query id, 0, document id and relevance"),
        ("1\ta\n", "1 Q0 d 1 9.5 tag\n", "qrels.gz, line 1: relevance must be a whole number"),
        ("1\ta\n", "2 0 d 1\n", "judges 1 queries that"),
        ("1\ta\n1\tb\n", "1 0 d 1\n", "topics, line 2: query '1' is also above"),
        ("1\ta\tnote\n", "1 0 d 1\n", "topics, line 1: expected an id, a tab and the query, and no other"),
        ("1 a\n", "1 0 d 1\n", "topics, line 1: expected an id, a tab and the query"),
        ('{"_id": "1", "text": "a"}\n{"_id"\n', "1 0 d 1\n", "topics, line 2: not JSON"),
        ('{"_id": "1"}\n', "1 0 d 1\n", 'topics, line 1: a query needs an "_id" and a "text"'),
        ("<top><num>1<title>a</top>\n<top>\n<num>2</top>", "1 0 d 1\n", "line 2: this topic has no <title>"),
    ],
)
def test_malformed_topics_and_qrels_are_refused_by_line(tmp_path, topics, qrels, message):
    with pytest.raises(InvalidRequest) as refusal:
        trec(tmp_path, topics, qrels)
    assert message in str(refusal.value)


@pytest.mark.parametrize("name", ["Relevant", "grade", "score"])
def test_grades_under_a_common_name_are_read(tmp_path, name):
    (tmp_path / "j.csv").write_text(f"query,document_id,{name}\ntea,a,0\ntea,b,2\n")
    assert judgments.read(tmp_path / "j.csv")[0].relevance == {"a": 0, "b": 2}


def test_grades_under_another_name_are_not_taken_as_all_relevant(tmp_path):
    (tmp_path / "j.csv").write_text("qid,query,document_id,useful\n1,tea,a,no\n1,tea,b,yes\n")
    with pytest.raises(InvalidRequest, match="line 1: the column 'useful' seems to hold grades"):
        judgments.read(tmp_path / "j.csv")


def test_saving_keeps_the_title_the_delimiter_and_the_order_of_columns(tmp_path):
    path = tmp_path / "j.csv"
    path.write_text("Team Nord\n\nnote;document_id;query\nok;a;tea\n")
    judgments.save(path, "tea", "b", 0)
    assert path.read_text().replace('"', "").splitlines() == [
        "Team Nord",
        "",
        "note;document_id;query;relevance;kind",
        "ok;a;tea;;",
        ";b;tea;0;",
    ]


@pytest.mark.parametrize(
    "qrels",
    [
        "corpus-id\tquery-id\tscore\n2\t1\t3\n",
        "query-id\tcorpus-id\tscore\tnote\n1\t2\t3\tsure\n",
        '"score","qid","doc_id"\n3,1,"2"\n',
    ],
)
def test_the_header_of_qrels_says_which_column_is_which(tmp_path, qrels):
    (tmp_path / "queries").write_text("1\ttea\n2\tcocoa\n")
    (tmp_path / "qrels").write_text(qrels)
    [query] = judgments_trec.read(tmp_path / "queries", tmp_path / "qrels")
    assert (query.text, query.relevance) == ("tea", {"2": 3})
