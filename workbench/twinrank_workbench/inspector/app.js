// The form, and all talk with the server. Ranking is never computed here.
import * as board from "./board.js";
import { LEGS } from "./cards.js";
import { byId, element, number } from "./dom.js";

const NUMBERS = ["k", "dense", "bm25", "depth"];
const TEXTS = ["query", "filter", "profile", "rows"];
const PAUSE_MS = 120;
const slider = (name) => document.querySelector(`[data-for=${name}]`);
const changed = (name) => byId(name).classList.contains("changed");

let latest = 0; // only the newest search may draw, whatever order the replies come in
let shown = null;
let timer = null;
let saving = Promise.resolve();

async function call(route, payload) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(payload) };
  const response = await fetch(`/inspector/${route}`, request).catch(() => {
    throw new Error("The server does not answer. Is twinrank serve still running?");
  });
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error.message);
  return reply;
}

function tell(...messages) {
  const note = ([kind, lead, text]) =>
    element("p", { className: `message ${kind}` }, element("strong", {}, lead), text);
  byId("messages").replaceChildren(...messages.map(note));
}

// Only what was changed is sent, so that the profile and its routes still choose the rest.
function readForm() {
  const value = (name) => byId(name).valueAsNumber;
  const request = { query: byId("query").value, limit: Number(byId("rows").value) };
  for (const name of ["k", "depth"].filter(changed)) request[name] = value(name);
  if (changed("dense") || changed("bm25")) {
    const weight = (leg) => (Number.isNaN(value(leg)) ? 1 : value(leg));
    request.weights = { dense: weight("dense"), bm25: weight("bm25") };
  }
  if (byId("profile").value.trim()) request.profile = byId("profile").value.trim();
  try {
    if (byId("filter").value.trim()) request.filter = JSON.parse(byId("filter").value);
  } catch (error) {
    throw new Error(`filter: is not JSON (${error.message})`);
  }
  return request;
}

function showSettings({ k, depth, weights }) {
  for (const [name, value] of Object.entries({ k, depth, ...weights })) {
    if (changed(name)) continue;
    slider(name).value = value;
    if (document.activeElement !== byId(name)) byId(name).value = number(value);
  }
}

function showTerms({ terms, matched }) {
  const chip = (term) =>
    matched.includes(term) ? element("mark", {}, term) : element("s", { title: "In no candidate" }, term);
  byId("terms").replaceChildren(terms.length ? "BM25 terms" : "The query has no BM25 terms", ...terms.map(chip));
}

function showJudgments({ judgments }) {
  board.showJudgments(new Map(Object.entries(judgments)));
}

function warnings({ reply, problem }) {
  const steps = [...Object.entries(reply.legs), ["The reranker", reply.rerank]];
  return [
    ...steps
      .filter(([, report]) => report?.reason)
      .map(([name, { status, reason }]) => [
        "warning",
        "Degraded",
        `${LEGS[name] ?? name} ${status === "ok" ? "fell short" : "failed"} (${reason}), so this is not the usual ranking.`,
      ]),
    ...(reply.notices ?? []).map(({ message }) => ["warning", "Note", message]),
    ...(problem ? [["warning", "Judgments cannot be read", problem]] : []),
  ];
}

function present(result) {
  shown = result;
  byId("results").hidden = !result;
  byId("diagnosis").hidden = true;
  if (!result) return;
  tell(...warnings(result));
  showSettings(result.reply.explain.settings);
  showTerms(result);
  board.show(result);
  showJudgments(result);
}

async function search() {
  clearTimeout(timer);
  const mine = ++latest;
  const blank = !byId("query").value.trim();
  byId("welcome").hidden = !blank;
  document.body.ariaBusy = true;
  try {
    const request = blank ? null : readForm();
    const result = request && { request, ...(await call("search", request)) };
    if (mine !== latest) return;
    tell();
    present(result);
  } catch (error) {
    if (mine !== latest) return;
    present(null);
    tell(["error", "Search failed", error.message]);
  }
  document.body.ariaBusy = false;
}

// The form is kept in the history entry and not in the address, which another site could choose.
function submit() {
  const state = Object.fromEntries([...TEXTS, ...NUMBERS.filter(changed)].map((name) => [name, byId(name).value]));
  history[state.query === history.state?.query ? "replaceState" : "pushState"](state, "");
  search();
}

function restore(state) {
  for (const name of TEXTS) byId(name).value = state?.[name] ?? (name === "rows" ? "10" : "");
  for (const name of NUMBERS) {
    if (byId(name).classList.toggle("changed", state?.[name] != null)) byId(name).value = slider(name).value = state[name];
  }
}

function judge(document_id, relevance) {
  const result = shown;
  saving = saving.then(async () => {
    try {
      const saved = await call("judge", { query: result.request.query, document_id, relevance });
      byId("status").textContent = `${relevance == null ? "Removed from" : "Saved to"} ${saved.file}`;
      if (shown?.request.query === result.request.query) showJudgments(saved);
    } catch (error) {
      tell(["error", "Not saved", error.message]);
      scrollTo(0, 0);
    }
  });
}

async function diagnose(event) {
  event.preventDefault();
  const result = shown;
  const question = { search: result.request, document_id: byId("missing").value.trim() };
  try {
    const { summary, findings, advice } = await call("why", question);
    if (shown !== result) return;
    const item = ({ topic, text, ruled_out }) =>
      element("li", {}, ruled_out ? `${topic}: ruled out. ` : element("strong", {}, `${topic}: `), text);
    const close = () => (byId("diagnosis").hidden = true);
    byId("diagnosis").replaceChildren(
      element("div", {}, element("h3", {}, summary), ...findings.map(({ text }) => element("p", {}, text))),
      element("div", { hidden: !advice.length },
        element("h4", {}, "What to try, in this order"), element("ol", {}, ...advice.map(item))),
      element("button", { ariaLabel: "Close", onclick: close }, "✕"),
    );
    byId("diagnosis").hidden = false;
  } catch (error) {
    tell(["error", "No diagnosis", error.message]);
  }
}

for (const name of NUMBERS) {
  for (const [from, to] of [[byId(name), slider(name)], [slider(name), byId(name)]]) {
    from.addEventListener("input", () => {
      to.value = from.value;
      byId(name).classList.toggle("changed", from.value !== "");
      clearTimeout(timer);
      timer = setTimeout(submit, PAUSE_MS);
    });
  }
}
for (const name of ["filter", "profile", "rows"]) byId(name).addEventListener("change", submit);
byId("form").addEventListener("submit", (event) => {
  event.preventDefault();
  submit();
});
byId("reset").addEventListener("click", () => {
  restore({ query: byId("query").value, profile: byId("profile").value, rows: byId("rows").value });
  submit();
});
byId("find").addEventListener("submit", diagnose);
addEventListener("popstate", ({ state }) => {
  restore(state);
  search();
});
addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input:not([type=range])")) {
    byId("query").focus();
    byId("query").select();
  } else if (event.key === "ArrowDown" && event.target === byId("query")) board.enter();
  else return;
  event.preventDefault();
});
board.listen(judge);
if (history.state) {
  restore(history.state);
  search();
}

const about = await call("about", {});
const example = (query) =>
  element("button", { onclick: () => { byId("query").value = query; submit(); } }, query);
if (!shown) showSettings(about.settings);
byId("status").textContent = `Target ${about.target} · judgments go to ${about.file}`;
byId("profiles").replaceChildren(...about.profiles.map((value) => element("option", { value })));
byId("examples").replaceChildren(...about.queries.map(example));
