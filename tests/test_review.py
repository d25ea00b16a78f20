import csv
import gzip
import json
import random

import pytest

from tests.test_logs import publish as publish
from twinrank_workbench import cli, judgments


def search(query_id, query, *, hits=8, bm25=5, text=True, **changes):
    """Hit `dN#0` is at rank N and dense rank N; BM25 holds the first `bm25` of them, backwards."""
    return {
        "message": "search",
        "log_version": 1,
        "timestamp": f"2026-03-01T10:00:{query_id[-2:]}Z",
        "query_id": query_id,
        "outcome": "ok",
        "zero_result": not hits,
        "query_hash": query.lower().encode().hex(),
        "query_shape": {"characters": len(query), "words": len(query.split()), "kind": "other"},
        **({"query": query} if text else {}),
        "filter_keys": [],
        "offset": 0,
        "returned": hits,
        "legs": {"dense": {"status": "ok", "count": hits}, "bm25": {"status": "ok", "count": bm25}},
        "candidates": [
            {"id": f"d{n}#0", "rank": n, "dense_rank": n, "bm25_rank": bm25 + 1 - n if n <= bm25 else None}
            for n in range(1, hits + 1)
        ],
        **changes,
    }


def click(query_id, id):
    return {"message": "feedback", "log_version": 1, "query_id": query_id, "id": id}


def traffic(text=True):
    slow = {
        "dense": {"status": "ok", "count": 8},
        "bm25": {"status": "timeout", "count": 0, "reason": "late"},
    }
    return [
        search("s01", "nothing", hits=0, bm25=0, text=text),
        search("s02", "Nothing", hits=0, bm25=0, text=text),
        search("s03", "=typo()", bm25=0, text=text),
        click("s03", "d1#0"),
        search("s04", "ignored", text=text),
        search("s05", "ignored", text=text),
        click("s05", "d1#0"),
        click("s05", "d1#0"),
        search("s06", "buried", text=text),
        click("s06", "d7#0"),
        search("s07", "slow", outcome="degraded", legs=slow, text=text),
        click("s07", "d1#0"),
        search(
            "s08", "down", hits=0, outcome="failed", zero_result=False, error={"message": "no leg"}, text=text
        ),
        click("s99", "d1#0"),
        click("s06", "never shown"),
    ]


@pytest.fixture
def review(tmp_path, capsys):
    def run(events, *options, as_json=True):
        log = tmp_path / "log.jsonl.gz"
        lines = [line if isinstance(line, str) else json.dumps(line) for line in events]
        log.write_bytes(gzip.compress("\n".join(lines).encode()))
        assert cli.main(["review", str(log), *map(str, options), *["--json"] * as_json]) == 0
        out = capsys.readouterr().out
        return json.loads(out) if as_json else out

    return run


def listed(result, name, field="query"):
    return [
        (entry[field], entry["searches"], entry["all_searches"]) for entry in result["lists"][name]["top"]
    ]


def test_each_kind_of_trouble_has_its_own_list_with_repeats_grouped(review):
    result = review(traffic())
    assert {name: listed(result, name) for name in result["lists"]} == {
        "zero_result": [("Nothing", 2, 2)],
        "bm25_empty": [("=typo()", 1, 1)],
        "no_click": [("ignored", 1, 2)],
        "deep_click": [("buried", 1, 1)],
        "degraded": [("slow", 1, 1)],
        "failed": [("down", 1, 1)],
    }
    assert result["lists"]["zero_result"]["top"][0]["query_id"] == "s02"
    assert result["lists"]["degraded"]["top"][0]["reason"] == "bm25 (late)"
    assert result["lists"]["deep_click"]["top"][0]["clicks"] == [
        {"id": "d7#0", "count": 1, "rank": 7, "dense_rank": 7, "bm25_rank": None}
    ]
    assert listed(review(traffic(), "--far", 7), "deep_click") == []


def test_clicks_are_credited_to_legs_only_where_both_ran(review):
    assert review(traffic())["clicks"] == {
        "total": 6,
        "unmatched": 2,
        "found_by": {"both": 1, "dense_only": 2, "bm25_only": 0, "dense_higher": 1, "bm25_higher": 0},
    }


def test_order_and_overlapping_exports_change_nothing(review):
    shuffled = traffic() * 2
    random.Random(1).shuffle(shuffled)
    assert review(shuffled) == review(traffic())


def test_prefixed_lines_are_read_and_junk_is_counted(review):
    prefixed = [f"2026-03-01T10:00:00Z stream {json.dumps(event)}" for event in traffic()]
    junk = [
        "START RequestId: 1",
        '{"cut": ',
        search("s10", "bad", legs=7),
        search("s11", "bad", returned="x"),
    ]
    assert review([*junk, *prefixed]) == {**review(traffic()), "skipped_lines": 4}


def test_hashed_queries_are_grouped_and_never_exported(review, tmp_path):
    result = review(traffic(text=False), "--export", tmp_path / "out.csv")
    assert listed(result, "zero_result", "query_hash") == [(b"nothing".hex(), 2, 2)]
    assert result["exported"] == 0
    assert b"nothing".hex() in review(traffic(text=False), as_json=False)


def test_the_export_is_safe_in_a_spreadsheet_and_keeps_earlier_judgments(review, tmp_path):
    path = tmp_path / "out.csv"
    assert review(traffic(), "--export", path)["exported"] == 4
    rows = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
    assert [row["query"] for row in rows] == ["nothing", "'=typo()", "buried", "ignored"]
    assert (rows[2]["listed_as"], rows[2]["clicked"]) == ("deep_click", "d7#0")

    judgments.save(path, "=typo()", "d1", 1)
    assert review(traffic(), "--export", path)["exported"] == 0
    assert {query.text: query.relevance for query in judgments.read(path) if query.relevant} == {
        "=typo()": {"d1": 1}
    }


def test_queries_stay_text_in_the_terminal(review, tmp_path):
    events = [search("s01", "a", hits=0) | {"query": "[red]a\x1b[2J\ud800\x00"}]
    out = review(events, "--export", tmp_path / "out.csv", as_json=False)
    assert "[red]a" in out
    assert "\x1b" not in out
    assert "no click was logged" in out


def test_an_empty_log_is_no_error(review):
    assert review([])["searches"] == 0


def test_with_no_argument_it_reads_the_folder_s_own_log(folder, tmp_path, capsys):
    (tmp_path / "tea.txt").write_text("green tea")
    cli.main(["index", str(tmp_path / "tea.txt"), "--target", str(folder)])
    cli.main(["search", "qqzzxx", "--target", str(folder)])
    cli.main(["search", "tea", "--filter", '{"year": 1}', "--target", str(folder)])
    capsys.readouterr()
    assert cli.main(["review", "--json", "--target", str(folder)]) == 0
    lists = json.loads(capsys.readouterr().out)["lists"]
    assert (lists["bm25_empty"]["searches"], lists["zero_result"]["top"][0]["filter_keys"]) == (1, ["year"])


def test_a_log_group_gives_the_same_review_as_a_file(review, publish, capsys):
    publish("reviewed", [(5, json.dumps(event)) for event in traffic()])
    assert cli.main(["review", "--log-group", "reviewed", "--since", "1h", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == review(traffic())


def test_a_file_that_is_no_rank_log_is_not_taken_for_a_quiet_day(tmp_path, capsys):
    (tmp_path / "log").write_text('{"message": "search", "log_version": 1, "query_id": "a"}\n', "utf-16")
    assert cli.main(["review", str(tmp_path / "log")]) == 2
    assert "no line is a search or a click" in capsys.readouterr().err
