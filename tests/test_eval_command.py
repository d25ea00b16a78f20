import gzip
import json

import pytest

from tests.support import ToyEmbedder
from twinrank_workbench import cli
from twinrank_workbench.evaluate import evaluate
from twinrank_workbench.judgments import JudgedQuery

WORDS = ["tea", "cocoa", "milk", "bread", "honey", "lemon", "mint", "rice", "salt", "plum", "fig", "pear"]


def write_corpus(folder, words):
    rows = "".join(json.dumps({"_id": word, "title": "", "text": f"about {word}"}) + "\n" for word in words)
    (folder / "corpus.jsonl.gz").write_bytes(gzip.compress(rows.encode()))


@pytest.fixture
def beir(tmp_path, folder, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "pantry"
    (path / "qrels").mkdir(parents=True)
    write_corpus(path, WORDS)
    (path / "queries.jsonl").write_text("".join(json.dumps({"_id": w, "text": w}) + "\n" for w in WORDS))
    (path / "qrels/test.tsv").write_text(
        "query-id\tcorpus-id\tscore\n" + "".join(f"{w}\t{w}\t1\n" for w in WORDS)
    )
    return path


@pytest.fixture
def run(capsys):
    def run(*arguments):
        status = cli.main(["eval", *map(str, arguments)])
        return status, *capsys.readouterr()

    return run


def test_it_runs_on_both_columns_of_backends(target):
    target.finish({"operation": "index", "documents": [{"id": word, "text": word} for word in WORDS[:3]]})
    queries = [JudgedQuery("1", "tea", {"tea": 1}), JudgedQuery("2", "cocoa", {"gone": 1})]
    result, _ = evaluate(target, queries, {})
    assert {row["ndcg@10"] for row in result["systems"].values()} == {0.5}
    assert result["missing_ids"] == ["gone"]


def test_a_beir_folder_is_indexed_once_for_each_set_of_options(beir, run, tmp_path, monkeypatch):
    before = set(beir.rglob("*"))
    status, out, _ = run(beir, "--json")
    assert (status, json.loads(out)["systems"]["bm25"]["ndcg@10"]) == (0, 1)
    assert "Indexing" in run(beir, "--no-split")[2]
    monkeypatch.setattr(ToyEmbedder, "embed_documents", None)
    assert "Using the index" in run(beir)[2]
    assert len(list((tmp_path / "cache/twinrank/datasets").iterdir())) == 2
    assert set(beir.rglob("*")) == before
    assert not (tmp_path / ".twinrank").exists()


def test_a_kept_index_follows_its_corpus_and_the_gate_sees_the_loss(beir, run, tmp_path):
    gated = (beir, "--baseline", "base.json", "--fail-on-regression", "--save", "base.json")
    assert run(beir, "--save", "base.json")[0] == 0
    assert run(*gated)[0] == 0
    saved = (tmp_path / "base.json").read_text()
    write_corpus(beir, WORDS[:4])
    status, out, err = run(*gated, "--html", "out/report.html", "--runs", "out/runs")
    assert (status, (tmp_path / "base.json").read_text()) == (1, saved)
    assert "hybrid vs baseline" in out
    assert "Judged ids missing from the index: 8" in err
    assert "Gate FAILED: a regression" in (tmp_path / "out/report.html").read_text()
    assert (tmp_path / "out/runs/bm25.run").read_text().startswith("tea Q0 tea 1 1 twinrank-bm25\n")


def test_every_setting_that_differs_is_named(beir, run, tmp_path):
    (tmp_path / "base.json").write_text(run(beir, "--json")[1])
    _, out, err = run(beir, "--baseline", "base.json", "--k", 60, "--no-split", "--language", "de", "--json")
    assert set(json.loads(out)["baseline"]["changed_settings"]) == {"k", "split", "language"}
    assert "More than one setting differs" in err


def test_a_target_s_split_is_recorded_and_is_one_change_with_its_folder(beir, run, tmp_path):
    (tmp_path / "tea.jsonl").write_text(json.dumps({"id": "tea", "text": "Brew tea gently. " * 400}))
    cli.main(["index", "tea.jsonl", "--target", "parts"])
    cli.main(["index", "tea.jsonl", "--target", "whole", "--no-split"])
    run(beir, "--target", "parts", "--save", "base.json")

    def changes(*options):
        baseline = json.loads(run(beir, "--baseline", "base.json", "--json", *options)[1])["baseline"]
        return {name: row["after"] for name, row in baseline["changed_settings"].items()}, baseline[
            "confounded"
        ]

    assert changes("--target", "whole") == ({"split": False, "target": "whole"}, False)
    assert changes("--target", "whole", "--k", 60) == ({"split": False, "target": "whole", "k": 60}, True)
    assert changes("--target", "parts", "--depth", 1) == ({"depth": 1}, False)


def test_a_typed_csv_runs_on_a_target_and_stays_text(beir, run, folder, tmp_path):
    cli.main(["index", str(beir / "corpus.jsonl.gz"), "--target", str(folder)])
    rows = "".join(f"[bold]zzz\x1b[2J,{word},[red]\x1b\n" for word in WORDS)
    (tmp_path / "j.csv").write_text(f"query,document_id,kind\n{rows}unjudged,,\n")
    status, out, err = run("j.csv", "--target", folder)
    assert (status, "[bold]zzz" in out, "[red]" in out, "\x1b" in out + err) == (0, True, True, False)
    assert "no relevant document: 1" in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "give a BEIR folder, a CSV of judgments, or both"),
        (("absent.csv",), "absent.csv: No such file"),
        ((".",), "is not a BEIR folder: it has no queries.jsonl"),
        (("pantry", "--fail-on-regression"), "needs --baseline"),
        (("pantry", "--baseline", "future.json"), "future.json has version 2"),
        (("pantry", "--target", "x", "--no-split"), "apply only to a BEIR folder with no --target"),
        (("pantry", "--k", "0"), "k: Input should be greater than 0"),
        (("future.json", "--save", "future.json"), "one of the inputs"),
    ],
)
def test_bad_input_is_refused_before_anything_is_indexed(beir, run, tmp_path, arguments, message):
    (tmp_path / "future.json").write_text('{"version": 2}')
    status, _, err = run(*arguments)
    assert (status, message in err, (tmp_path / "cache").exists()) == (2, True, False)
