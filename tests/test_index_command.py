"""`twinrank index`, `delete` and `reindex`: folders, names, pruning, and the way to a stack."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.test_targets import stack  # noqa: F401
from twinrank_workbench import sending
from twinrank_workbench.cli import main
from twinrank_workbench.folders import Walk
from twinrank_workbench.targets import open_target

everywhere = pytest.mark.parametrize("cli", ["folder", "aws", "stack"], indirect=True)


class Cli:
    def __init__(self, target, capsys):
        self.target, self._capsys = target, capsys

    def text(self, *argv, status=0):
        self._capsys.readouterr()
        code = main([*map(str, argv), "--target", self.target])
        self.out, self.err = self._capsys.readouterr()
        assert code == status, self.err
        return self.out

    def __call__(self, *argv, status=0):
        # A handler in this process prints its logs too, each on one line.
        lines = self.text(*argv, "--json", status=status).splitlines()
        return json.loads("".join(line for line in lines if not line.startswith('{"')))

    def held(self):
        hits = open_target(self.target).call({"query": "x", "mode": "dense", "limit": 50})["hits"]
        return {hit["document_id"]: (hit["source"], hit["text"]) for hit in hits}


@pytest.fixture
def cli(request, capsys, tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    kind = getattr(request, "param", "folder")
    where = request.getfixturevalue("aws_env" if kind == "aws" else kind)
    return Cli("aws" if kind == "aws" else str(where), capsys)


def write(contents):
    for name, text in contents.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")


def jsonl(*rows):
    return "".join(json.dumps({"id": name, "text": text}) + "\n" for name, text in rows)


@everywhere
def test_a_folder_is_kept_in_step(cli):
    write({"docs/guide.md": "one", "docs/old.md": "two", "docs/rows.jsonl": jsonl(("a", "a1"), ("b", "b1"))})
    assert cli("index", "docs")["indexed"] == 4
    write({"docs/guide.md": "new", "docs/rows.jsonl": jsonl(("a", "a1"))})
    Path("docs/old.md").unlink()
    report = cli("index", "docs")
    assert [report[key] for key in ("indexed", "unchanged", "deleted", "gone")] == [1, 1, 1, ["docs/old.md"]]
    assert cli("index", "docs", "--prune")["pruned"] == ["docs/old.md"]
    assert cli.held() == {"guide.md": ("docs/guide.md", "new"), "a": ("docs/rows.jsonl", "a1")}
    assert cli("index", "docs", "--force")["indexed"] == 2
    assert cli("delete", "guide.md", "absent")["deleted"] == 1
    assert "absent" in cli.err
    assert cli("delete", "--source", "docs/")["deleted"] == 1
    assert cli.held() == {}


@everywhere
def test_a_bad_file_or_row_is_named_and_nothing_is_lost(cli):
    write({"docs/rows.jsonl": jsonl(("a", "a1"), ("b", "b1")), "docs/page.md": "whole"})
    cli("index", "docs")
    write({"docs/rows.jsonl": jsonl(("a", "a2")) + '{"id": "b", "te\n', "docs/page.md": "\0\0 \0 x"})
    assert "2 errors" in cli.text("index", "docs", "--prune", status=1)
    assert "error: docs/rows.jsonl:2: not valid JSON" in cli.err
    assert "error: docs/page.md" in cli.err
    assert {name: text for name, (_, text) in cli.held().items()} == {
        "a": "a2",
        "b": "b1",
        "page.md": "whole",
    }


@pytest.mark.parametrize("cli", ["stack"], indirect=True)
def test_a_large_file_reaches_a_stack_in_parts(cli, monkeypatch):
    monkeypatch.setattr(sending, "PART_BYTES", 300)
    monkeypatch.setattr(sending, "MAX_DOCUMENT_BYTES", 1000)
    rows = [(f"d{n}", "text") for n in range(7)]
    write({"rows.jsonl": jsonl(*rows)})
    assert cli("index", "rows.jsonl")["indexed"] == 7
    write({"rows.jsonl": "oops\n" + jsonl(*rows[1:])})
    assert cli("index", "rows.jsonl", status=1)["deleted"] == 0
    write({"rows.jsonl": jsonl(("d1", "long " * 300), *rows[2:6])})
    report = cli("index", "rows.jsonl", status=1)
    assert (report["deleted"], report["problems"][0]["document_id"]) == (2, "d1")
    assert sorted(cli.held()) == ["d1", "d2", "d3", "d4", "d5"]


def test_names_do_not_depend_on_how_a_path_is_typed(cli, monkeypatch):
    write({"docs/guide.md": "one", "docs/sub/deep.md": "two", "docs/guide.md.metadata.json": '{"a": 1}'})
    Path("link").symlink_to("docs")
    cli("index", "docs")
    monkeypatch.chdir("docs/sub")
    for typed in [
        "..",
        ".",
        "deep.md",
        "../../link/",
        Path("../guide.md").resolve(),
        "../guide.md.metadata.json",
    ]:
        report = cli("index", typed, "--prune")
        assert (report["indexed"], report["deleted"], report["warnings"]) == (0, 0, [])
    assert cli.held() == {"guide.md": ("docs/guide.md", "one"), "sub/deep.md": ("docs/sub/deep.md", "two")}


def test_a_file_keeps_its_first_name_when_folders_around_it_are_indexed(cli):
    write({"README.md": "top", "docs/sub/a.md": "a", "docs/sub/deep/b.md": "b"})
    for typed in ["README.md", "docs/sub/a.md", "docs", "docs/sub", "."]:
        cli("index", typed, "--prune")
    assert sorted(cli.held()) == ["README.md", "a.md", "sub/deep/b.md"]


@everywhere
def test_files_of_one_name_never_replace_each_other(cli):
    write({f"{side}/docs/{name}": f"name\n{side}" for side in "abc" for name in ("README.md", "t.csv")})
    cli("index", "a/docs")
    cli("index", "b/docs", "c/docs", "--prune")
    assert "b/docs/README.md" in cli.err
    Path("a/docs/README.md").unlink()
    assert cli("index", "a/docs", "--prune")["deleted"] == 1
    assert cli("index", "c/docs", "b/docs")["unchanged"] == 4
    assert sorted(cli.held()) == [
        "b/docs/README.md", "b/docs/t.csv:1", "c/docs/README.md", "c/docs/t.csv:1", "t.csv:1"
    ]  # fmt: skip


def test_a_moved_folder_is_recognised_and_a_stranger_of_its_name_is_not(cli):
    write({"docs/a.md": "a", "docs/b.md": "b", "docs/c.md": "c", "other/docs/a.md": "stranger"})
    cli("index", "docs")
    Path("moved").mkdir()
    shutil.move("docs", "moved")
    assert cli("index", "other/docs", "--prune")["deleted"] == 0
    Path("moved/docs/c.md").unlink()
    report = cli("index", "moved/docs", "--prune")
    assert (report["unchanged"], report["pruned"]) == (2, ["docs/c.md"])
    assert cli.held()["a.md"] == ("docs/a.md", "a")


@pytest.mark.parametrize("cli", ["aws"], indirect=True)
def test_a_shared_index_never_prunes_a_folder_for_its_likeness_to_another(cli):
    write({"docs/a.md": "a"})
    cli("index", "docs")
    Path("docs").rename("manual")
    assert cli("index", "manual", "--prune")["deleted"] == 0
    assert "twinrank delete --source docs" in cli.err


def test_a_renamed_folder_keeps_its_ids_and_doubles_nothing(cli):
    write({"docs/a.md": "a", "docs/b.md": "b", "docs/c.md": "c", "docs/r.jsonl": jsonl(("r", "r"))})
    write({"notes/a.md": "other", "notes/n.md": "n"})
    cli("index", "docs")
    cli("index", "notes")
    Path("docs").rename("manual")
    Path("manual/c.md").unlink()
    shutil.rmtree("notes")
    report = cli("index", "manual", "--prune")
    assert (report["deleted"], report["warnings"]) == (1, [])
    assert {name: source for name, (source, _) in cli.held().items()} == {
        "a.md": "manual/a.md",
        "b.md": "manual/b.md",
        "r": "manual/r.jsonl",
        "notes/a.md": "notes/a.md",
        "n.md": "notes/n.md",
    }


@everywhere
def test_two_tables_keep_their_rows_and_two_files_with_one_id_are_an_error(cli, monkeypatch):
    monkeypatch.setattr(sending, "PART_BYTES", 200)
    write({"docs/people.csv": "id,name\n1,Ada", "docs/orders.csv": "id,item\n1,Kettle"})
    assert cli("index", "docs")["warnings"] == []
    assert sorted(cli.held()) == ["orders.csv:1", "people.csv:1"]
    write({"docs/de.jsonl": jsonl(("a", "eins")), "docs/en.jsonl": jsonl(("a", "one"))})
    for _ in range(2):
        cli("index", "docs", status=1)
        assert "error: docs/en.jsonl: shares ids, such as 'a', with docs/de.jsonl" in cli.err


def test_pruning_stays_inside_folders_that_were_read(cli, monkeypatch):
    write({"docs/a.md": "a", "docs/locked/b.md": "b", "docs2/c.md": "c", ".notes/d.md": "d"})
    cli("index", "docs", "docs2", ".notes")
    cli.text("index", "docs", "dcos", "--prune", status=2)
    assert "dcos" in cli.err
    scandir = os.scandir
    with monkeypatch.context() as patch:  # permissions do not stop root, who often runs tests
        patch.setattr(os, "scandir", lambda path: scandir(str(path).replace("locked", "denied")))
        assert cli("index", "docs", "--prune", status=1)["pruned"] == []
    assert cli("index", ".", "--prune")["pruned"] == []
    assert len(cli.held()) == 4


def test_force_refills_a_lost_vector_index(cli):
    write({"docs/a.md": "a"})
    cli("index", "docs")
    shutil.rmtree(Path(cli.target, "vectors"))
    assert "unchanged" not in cli.text("index", "docs", status=1)
    cli("index", "docs", "--force")
    assert cli.held() == {"a.md": ("docs/a.md", "a")}


def test_bad_arguments_leave_no_index_behind(cli):
    write({"docs/a.md": "a"})
    cli.text("index", "absent", status=2)
    cli.text("index", "docs", "--language", "klingon", status=2)
    assert not Path(cli.target).exists()


def test_a_folder_with_nothing_to_read_is_an_error(cli):
    write({"docs/a.png": "x"})
    assert "Skipped 1 .png" in cli.text("index", "docs", status=1)


def test_a_name_that_is_not_utf8_is_reported(cli):
    write({"docs/a.md": "a", os.fsdecode(b"docs/caf\xe9.md"): "b"})
    assert cli("index", "docs", status=1)["indexed"] == 1
    assert "rename it" in cli.err


def test_hidden_and_ignored_files_and_the_index_are_skipped(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kept = ["a.md", "keep.log", "sub/b.txt", "sub/more/root.md", "sub/wanted.log", "Makefile"]
    left = [
        "x.log",
        "build/c.md",
        ".env.txt",
        ".git/x.md",
        "sub/secret.md",
        "sub/root.md",
        "~$a.docx",
        "mine.md",
    ]
    write({f"docs/{name}": "x" for name in [*kept, *left, "index/profiles/p.json", "a.md.metadata.json"]})
    write({".gitignore": "\ufeff*.log\r\n!keep.log\r\n!\r\nbuild/\r\n", ".git/info/exclude": "mine.md"})
    write({"docs/sub/.gitignore": "secret.md\n/root.md\n!wanted.log"})
    shutil.rmtree("docs/.git")
    Path("docs/loop").symlink_to(".")
    os.mkfifo("docs/pipe.txt")

    def found(folder, **options):
        walk = Walk(tmp_path / "docs/index", **options)
        walk.add(tmp_path / folder)
        return sorted(path.relative_to(tmp_path / folder).as_posix() for path in walk.found)

    assert found("docs") == sorted(kept)
    assert found("docs/build") == ["c.md"]
    assert "sub/secret.md" in found("docs", use_gitignore=False)


def test_reindex_changes_the_language(cli, monkeypatch):
    monkeypatch.setattr("twinrank.collect._LOCAL_SEARCH", 0)
    write({"a.md": "Die Häuser"})
    cli("index", "a.md")
    assert "1 chunk" in cli.text("reindex", "--language", "de")
    assert cli("search", "Haus", "--mode", "bm25")["hits"][0]["document_id"] == "a.md"
