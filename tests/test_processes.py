"""`twinrank index` in a process of its own: killed, searched meanwhile, and run twice at once."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.writes import MODES, Rig, doc, versions
from twinrank.catalog import WORK
from twinrank.readers.rows import row

NAMES = [f"d{n}" for n in range(24)]
# The real command, with the toy embedder, and batches small enough that a run has several.
PROGRAM = """
import sys
from tests.support import ToyEmbedder
from twinrank import pipeline
from twinrank_workbench import cli
from twinrank_workbench.embedded import engine

engine.LocalEmbedder = ToyEmbedder
pipeline.batch_size = lambda: 12
sys.exit(cli.main(sys.argv[1:]))
"""


@pytest.fixture
def rig(target):
    return Rig(target)


@pytest.fixture
def index(rig, tmp_path):
    """Start indexing this version of every document."""
    started = []

    def start(version):
        draft = tmp_path / "draft"
        draft.write_text("\n".join(json.dumps(row(doc(name, version, 2))) for name in NAMES))
        corpus = draft.replace(tmp_path / "corpus.jsonl")
        target = "aws" if rig.stores.remote else tmp_path / "embedded"
        program = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r}){PROGRAM}"
        command = [sys.executable, "-c", program, "index", corpus, "--target", target]
        started.append(subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL))
        return started[-1]

    rig.ingest().setup()
    yield start
    for process in started:
        process.kill()
        process.wait()


def test_kill_9_leaves_each_document_whole_and_a_rerun_finishes(rig, index):
    assert index("A").wait(300) == 0
    before, process = rig.catalog.live(NAMES), index("B")
    while process.poll() is None and not (
        rig.catalog.live(NAMES) != before and any(work["pending"] for _, work in rig.catalog.scan(WORK))
    ):
        time.sleep(0.005)
    process.kill()  # some documents are committed, and others are half written
    process.wait()
    served = rig.served()
    assert set(served) == set(NAMES) and "B" in served.values()
    assert index("B").wait(300) == 0
    assert rig.served() == dict.fromkeys(NAMES, "B")
    rig.assert_collects_to(2 * len(NAMES))


def test_search_keeps_working_while_two_other_processes_index(rig, index):
    assert index("A").wait(300) == 0
    processes, updated = [index("B"), index("B")], set()
    while any(process.poll() is None for process in processes):
        for mode in MODES:
            found = versions(rig.search(mode))
            assert set(found) == set(NAMES)
            assert all(len(set(chunks)) == 1 for chunks in found.values())
            assert all(found[name][0] == "B" for name in updated)
            updated |= {name for name, chunks in found.items() if chunks[0] == "B"}
        time.sleep(0.05)
    assert [process.returncode for process in processes] == [0, 0]
    assert rig.served() == dict.fromkeys(NAMES, "B")
