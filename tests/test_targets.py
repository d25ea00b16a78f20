"""The commands on each target. The stack is the real handlers behind a loopback Lambda API."""

import io
import json
import logging

import pytest

from functions.ingest import app as ingest
from functions.search import app as search
from standins.server import Server
from tests.support import Context
from twinrank import ranklog
from twinrank.errors import InvalidRequest
from twinrank_workbench.cli import main
from twinrank_workbench.targets import open_target

STACKS = """<DescribeStacksResponse><DescribeStacksResult><Stacks><member><Outputs>
<member><OutputKey>SearchFunction</OutputKey><OutputValue>search</OutputValue></member>
<member><OutputKey>IngestFunction</OutputKey><OutputValue>ingest</OutputValue></member>
<member><OutputKey>LogGroup</OutputKey><OutputValue>ranks</OutputValue></member>
</Outputs></member></Stacks></DescribeStacksResult></DescribeStacksResponse>"""


class Deployed:
    """CloudFormation's outputs, Lambda's Invoke in front of the real handlers, and their log group."""

    def __init__(self):
        self.log = io.StringIO()

    def handle(self, method, path, headers, body):
        if b"logGroupName" in body:
            request = json.loads(body)
            assert request["logGroupName"] == "ranks"
            lines = [line for line in self.log.getvalue().splitlines() if request["filterPattern"] in line]
            return 200, {}, json.dumps({"events": [{"message": line} for line in lines]}).encode()
        if not path.endswith("/invocations"):
            return 200, {"Content-Type": "text/xml"}, STACKS.encode()
        app = search if "/search/" in path else ingest
        try:
            return 200, {}, json.dumps(app.handler(json.loads(body), Context(300_000))).encode()
        except Exception as error:
            failure = {"errorType": type(error).__name__, "errorMessage": str(error)}
            return 200, {"X-Amz-Function-Error": "Unhandled"}, json.dumps(failure).encode()


@pytest.fixture
def stack(aws_env, monkeypatch):
    deployed = Deployed()
    handler = logging.StreamHandler(deployed.log)
    handler.setFormatter(ranklog.formatter())
    logger = logging.getLogger(search.logger.name)
    monkeypatch.setattr(logger, "handlers", [*logger.handlers, handler])
    with Server(deployed) as server:
        for service in ("LAMBDA", "CLOUDFORMATION", "CLOUDWATCH_LOGS"):
            monkeypatch.setenv(f"AWS_ENDPOINT_URL_{service}", server.url)
        for app in (search, ingest):
            for value in vars(app).values():
                getattr(value, "cache_clear", lambda: None)()
        yield "stack:docs"


@pytest.fixture(params=["folder", "aws", "stack"])
def run(request, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    where = request.getfixturevalue("aws_env" if request.param == "aws" else request.param)
    target = "aws" if request.param == "aws" else str(where)

    def run(*argv, status=0):
        capsys.readouterr()
        code = main([*argv, "--target", target])
        output = capsys.readouterr()
        assert code == status, output.err
        # A handler in this process prints its logs, each on one line, before the command's result.
        return output._replace(
            out="".join(line for line in output.out.splitlines(True) if not line.startswith('{"'))
        )

    return run


def test_index_search_and_delete_on_every_target(run, tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/keys.md").write_text("# Keys\n\nRotate keys [red]monthly[/red] \x1b[2J\n")
    (tmp_path / "docs/tea.txt").write_text("Brew tea gently")
    run("index", "docs")
    hit = json.loads(run("search", "rotate", "keys", "--json", "--k", "60").out)["hits"][0]
    assert (hit["id"], hit["source"], hit["score"]) == ("keys.md#0", "docs/keys.md", 2 / 61)
    table = run("search", "rotate keys", "--explain", "--weights", "bm25=2").out
    assert "[red]monthly[/red]" in table
    assert "\x1b" not in table
    assert "$gtee" in run("search", "keys", "--filter", '{"a": {"$gtee": 1}}', status=2).err
    run("delete", "keys.md")
    assert [hit["id"] for hit in json.loads(run("search", "keys", "--json").out)["hits"]] == ["tea.txt#0"]


def test_eval_why_and_review_on_every_target(run, tmp_path):
    texts = {"keys": "Rotate keys monthly", "tea": "Brew tea gently"}
    (tmp_path / "d.jsonl").write_text(
        "".join(json.dumps({"id": i, "text": t}) + "\n" for i, t in texts.items())
    )
    (tmp_path / "j.csv").write_text("query,document_id\nrotate keys,keys\nbrew tea,gone\n")
    run("index", "d.jsonl")

    def result(*argv):
        return json.loads(run(*argv, "--json").out)

    scores = result("eval", "j.csv")
    assert (scores["systems"]["hybrid"]["ndcg@10"], scores["missing_ids"]) == (0.5, ["gone"])
    assert result("why", "rotate keys", "tea", "--depth", "1")["verdict"] == "no_shared_terms"
    query_id = result("search", "rotate keys", "--limit", "1")["query_id"]
    logged = result("why", "--query-id", query_id, "tea")
    assert (logged["verdict"], logged["rank"]) == ("outranked", 2)
    review = result("review")  # the searches of eval and why are not traffic
    assert (review["searches"], review["lists"]["no_click"]["top"][0]["query_id"]) == (1, query_id)


def test_a_missing_index_is_named_and_not_created(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".twinrank-demo").mkdir()
    assert main(["search", "keys", "--target", "absent"]) == 2
    message = capsys.readouterr().err
    assert "no index in absent" in message
    assert "the demo's is .twinrank-demo" in message
    assert not (tmp_path / "absent").exists()


def test_a_filter_that_repeats_a_key_is_refused_and_not_halved(capsys):
    with pytest.raises(SystemExit):
        main(["search", "keys", "--filter", '{"year": {"$gte": 1}, "year": {"$lte": 2}}'])
    assert "twice" in capsys.readouterr().err


def test_a_hit_is_shown_where_the_output_cannot_encode_it(folder, tmp_path, monkeypatch):
    (tmp_path / "tea.txt").write_text("Brew 茶 gently", "utf-8")
    main(["index", str(tmp_path / "tea.txt"), "--target", str(folder)])
    output = io.TextIOWrapper(io.BytesIO(), "cp1252")
    monkeypatch.setattr("sys.stdout", output)
    assert main(["search", "brew", "--target", str(folder)]) == 0
    assert b"Brew ? gently" in output.buffer.getvalue()


def test_the_api_address_only_reads():
    with pytest.raises(InvalidRequest, match="only reads"):
        open_target("http://127.0.0.1:9").call({"operation": "delete", "ids": ["a"]})


def test_the_guard_refuses_what_is_not_loopback(socket_guard):
    socket_guard("socket.connect", (None, ("127.0.0.1", 80)))
    with pytest.raises(ConnectionRefusedError):
        socket_guard("socket.getaddrinfo", ("service.invalid", 443))  # the hook alone: no socket is made
    assert socket_guard.refused.pop() == "service.invalid"


@pytest.mark.model
def test_each_leg_misses_one_demo_query_and_fusion_gets_both(tmp_path, capsys):
    assert main(["demo", "--json", "--target", str(tmp_path / "demo")]) == 0
    assert [search["ranks"] for search in json.loads(capsys.readouterr().out)["searches"]] == [
        {"dense": None, "bm25": 1, "hybrid": 1},
        {"dense": 1, "bm25": None, "hybrid": 1},
    ]
