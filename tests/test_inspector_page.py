"""The inspector page, in a real Chromium."""

import os
import shutil
import socketserver
from http.server import BaseHTTPRequestHandler

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.serving import MARKUP, break_leg, running, served_fixture  # noqa: F401
from twinrank_workbench import judgments

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no chromium on PATH")
    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=found, args=[offline])


@pytest.fixture
def page(browser, served):
    """Every test also shows that the page loads nothing from elsewhere, and keeps to its own policy."""
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith(served.url) or faults.append(request.url))
    page.goto(served.url)
    expect(page.locator("#status")).to_contain_text("judged.csv")
    yield page
    page.close()
    assert faults == []


def search(page, query):
    with page.expect_response("**/inspector/search"):
        page.fill("#query", query)
        page.press("#query", "Enter")
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")


def card(page, column, id):
    return page.locator(f'.column.{column} .card[data-id="{id}"]')


def test_three_lists_are_joined_by_lines_and_terms_are_marked(page, served):
    search(page, "rotate keys")
    explain = served.target.call({"query": "rotate keys", "explain": True})["explain"]
    for name in ("dense", "fused", "bm25"):
        expect(page.locator(f".column.{name} .id")).to_have_text([entry["id"] for entry in explain[name]])
    expect(card(page, "fused", "keys.md#0").locator(".sum")).to_have_text("1/(5+1) + 1/(5+1) = 0.3333")
    expect(card(page, "bm25", "tyres.md#0").locator("mark")).to_have_text(["Rotating"])  # after two emoji
    expect(page.locator("#lines path")).to_have_count(len(explain["dense"]) + len(explain["bm25"]))
    line = page.locator('#lines .bm25[data-id="door.md#0"]').bounding_box()
    left, right = (card(page, name, "door.md#0").bounding_box() for name in ("fused", "bm25"))
    assert line["x"] == pytest.approx(left["x"] + left["width"], abs=8)
    assert line["x"] + line["width"] == pytest.approx(right["x"], abs=8)


def test_the_controls_search_again_and_survive_a_reload(page):
    search(page, "rotate keys")
    total = card(page, "fused", "keys.md#0").locator(".sum")
    page.fill("#k", "60")
    page.fill("[data-for=bm25]", "3")
    expect(total).to_have_text("1/(60+1) + 3/(60+1) = 0.0656")
    page.fill("#depth", "2")
    expect(page.locator(".column.dense .card")).to_have_count(2)
    page.reload()
    expect(total).to_have_text("1/(60+1) + 3/(60+1) = 0.0656")
    page.fill("#filter", '{"team": "b"}')
    page.press("#filter", "Enter")
    expect(page.locator(".column.fused .card")).to_have_count(2)
    expect(total).to_have_count(0)
    page.fill("#missing", "keys.md")
    page.press("#missing", "Enter")
    expect(page.locator("#diagnosis")).to_contain_text('It fails team $eq "b" (its team is "a")')
    page.click("#reset")
    expect(total).to_have_text("1/(5+1) + 1/(5+1) = 0.3333")


def test_a_profiles_boost_shows_as_a_move(page, served):
    served.target.profiles.mkdir()
    boost = '{"filter": {"document_id": "refunds.md"}, "factor": 100}'
    (served.target.profiles / "lift.json").write_text(
        f'{{"name": "lift", "model": "toy", "boosts": [{boost}]}}'
    )
    page.fill("#profile", "lift")
    search(page, "rotate keys")
    expect(card(page, "fused", "refunds.md#0").locator(".moves")).to_contain_text("boost")
    expect(card(page, "fused", "keys.md#0").locator(".moves")).to_have_text("↓ #1 after fusion")


def test_judgments_are_saved_from_the_keyboard_shown_again_and_removed(page, tmp_path):
    search(page, "rotate  keys")
    for key in ("ArrowDown", "ArrowRight", "r"):
        page.keyboard.press(key)
    expect(card(page, "bm25", "keys.md#0")).to_be_focused()
    card(page, "dense", "door.md#0").get_by_label("Not relevant").click()
    expect(page.locator("[aria-pressed=true]")).to_have_count(6)
    [saved] = judgments.read(tmp_path / "judged.csv")
    assert (saved.text, saved.relevance) == ("rotate keys", {"keys.md": 1, "door.md": 0})
    page.reload()
    card(page, "fused", "keys.md#0").locator(".relevant[aria-pressed=true]").click()
    expect(page.locator("[aria-pressed=true]")).to_have_count(3)
    assert judgments.read(tmp_path / "judged.csv")[0].relevance == {"door.md": 0}


def test_markup_in_a_query_or_a_document_stays_text(page, tmp_path):
    search(page, f"{MARKUP} markup")
    for key in ("ArrowDown", "Enter", "r"):
        page.keyboard.press(key)
    expect(page.locator(".open h3")).to_have_text(MARKUP)
    expect(page.locator(".open dd").first).to_have_text(f"={MARKUP}")
    expect(page.locator("#status")).to_contain_text("Saved")
    assert (page.locator("img").count(), page.title()) == (0, "twinrank inspector")
    assert judgments.read(tmp_path / "judged.csv")[0].relevance == {f"={MARKUP}": 1}


def test_a_failed_leg_a_failed_search_and_a_wrong_filter_are_each_named(page, served, monkeypatch):
    break_leg(monkeypatch, served.target.stores.lexical)
    search(page, "keys")
    expect(page.locator(".warning")).to_contain_text("BM25 failed (service: HTTP 500)")
    expect(page.locator(".column.fused .card")).to_have_count(5)
    break_leg(monkeypatch, served.target.stores.dense)
    search(page, "door")
    expect(page.locator(".error")).to_contain_text("no leg answered")
    expect(page.locator("#board")).to_be_hidden()
    for text, message in (("{team", "filter: is not JSON"), ('{"a": {"$gtee": 1}}', "$gtee")):
        page.fill("#filter", text)
        page.press("#filter", "Enter")
        expect(page.locator(".error")).to_contain_text(message)


class OtherSite(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()

    def log_message(self, *_args):
        pass


def test_another_page_can_neither_call_it_nor_frame_it(browser, served, tmp_path):
    script = """async (url) => {
      const post = (path, body, mode) =>
        fetch(url + path, {method: "POST", mode, body: JSON.stringify(body)});
      const frame = Object.assign(document.createElement("iframe"), {src: url});
      await new Promise((done) => { frame.onload = done; document.body.append(frame); });
      const tries = await Promise.allSettled([
        post("/search", {query: "keys"}, "cors"),
        post("/search", {query: "keys"}, "no-cors"),
        post("/inspector/judge", {query: "q", document_id: "d", relevance: 1}, "no-cors"),
      ]);
      return tries[0].status;
    }"""
    other = socketserver.ThreadingTCPServer(("127.0.0.1", 0), OtherSite)
    other.daemon_threads = True
    with running(other), browser.new_page() as page:
        page.goto(f"http://127.0.0.1:{other.server_address[1]}/")
        assert page.evaluate(script, served.url) == "rejected"
        assert page.frames[1].locator("#query").count() == 0
    assert served.target.events == []
    assert not (tmp_path / "judged.csv").exists()
