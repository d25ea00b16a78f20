// The three lists, the lines between them, and moving about in them.
import { LEGS, card, share } from "./cards.js";
import { byId, element, number } from "./dom.js";

const LISTS = ["dense", "fused", "bm25"];
const board = byId("board");
const column = (list) => board.querySelector(`[data-list=${list}]`);
const cards = (within = board) => [...within.querySelectorAll(".card")];
const listOf = (node) => node.closest(".column").dataset.list;
const twin = (list, id) => cards(column(list)).find((node) => node.dataset.id === id);

let view = null;
let judgments = new Map();

export function show({ request, reply, marks }) {
  const rows = request.limit;
  const { dense, bm25, fused, settings } = reply.explain;
  const keyed = (entries) => new Map(entries.map((entry) => [entry.id, entry]));
  view = {
    settings,
    lists: { dense: keyed(dense), bm25: keyed(bm25), fused: keyed(fused) },
    passages: keyed([...bm25, ...dense]),
    fused: keyed(fused),
    marks: new Map(Object.entries(marks)),
  };
  const top = fused.filter((hit) => hit.rank != null && hit.rank <= rows);
  const route = settings.route ? ` · route ${settings.route}` : "";
  fill("fused", top, `Σ weight / (${number(settings.k)} + rank)${route}`, "No results.");
  const wanted = new Set(top.map((hit) => hit.id));
  for (const leg of Object.keys(LEGS)) {
    const report = reply.legs[leg];
    // A passage far down a leg is still shown if it reached the fused top, so that its line has an end.
    const entries = reply.explain[leg].filter((entry) => entry.rank <= rows || wanted.has(entry.id));
    const caption = report.status === "ok" ? `${report.count} candidates · ${Math.round(report.ms)} ms` : report.status;
    fill(leg, entries, caption, absence(leg, report));
  }
  (cards(column("fused"))[0] ?? board).tabIndex = top.length ? 0 : -1;
  draw();
}

function absence(leg, { status, reason }) {
  if (status === "skipped") return `${LEGS[leg]} was not asked.`;
  if (status !== "ok") return `${LEGS[leg]} failed: ${reason ?? status}`;
  return leg === "bm25" ? "No passage holds any of these terms." : "No passage was found.";
}

function fill(list, entries, caption, ifEmpty) {
  const items = entries.flatMap((entry, at) => {
    const skipped = entry.rank - (entries[at - 1]?.rank ?? 0) - 1;
    const node = card(list, entry, view, false);
    return skipped > 0 ? [element("li", { className: "gap" }, `⋯ ${skipped} more`), node] : [node];
  });
  column(list).querySelector("small").textContent = caption;
  column(list).querySelector("ol").replaceChildren(...(items.length ? items : [element("li", { className: "empty" }, ifEmpty)]));
}

export function showJudgments(saved = judgments) {
  judgments = saved;
  for (const node of cards()) {
    const grade = judgments.get(node.dataset.document);
    node.querySelector(".relevant").ariaPressed = grade > 0;
    node.querySelector(".irrelevant").ariaPressed = grade <= 0;
    node.querySelector(".relevant").textContent = grade > 1 ? grade : "✓";
  }
}

// A line is as thick as its leg's share of the fused score.
function draw() {
  if (!view) return;
  const origin = board.getBoundingClientRect();
  const anchor = (node, side) => {
    const box = node.getBoundingClientRect();
    return [box[side] - origin.left, box.top - origin.top + 21];
  };
  const links = cards(column("fused")).flatMap((node) =>
    Object.keys(LEGS)
      .map((leg) => ({ leg, node, other: twin(leg, node.dataset.id) }))
      .filter(({ other }) => other)
      .map((link) => ({ ...link, amount: share(view.fused.get(node.dataset.id), link.leg, view.settings) })),
  );
  const most = Math.max(...links.map((link) => link.amount)) || 1;
  byId("lines").replaceChildren(
    ...links.map(({ leg, node, other, amount }) => {
      const [left, right] = leg === "dense" ? [other, node] : [node, other];
      const [[x1, y1], [x2, y2]] = [anchor(left, "right"), anchor(right, "left")];
      const path = document.createElementNS("http://www.w3.org/2000/svg", "path");
      path.setAttribute("d", `M${x1} ${y1}C${(x1 + x2) / 2} ${y1} ${(x1 + x2) / 2} ${y2} ${x2} ${y2}`);
      path.setAttribute("stroke-width", 0.75 + (4.25 * amount) / most);
      path.classList.add(leg);
      path.dataset.id = node.dataset.id;
      return path;
    }),
  );
  light(document.activeElement.closest(".card"));
}

function light(chosen) {
  for (const node of [...cards(), ...byId("lines").children]) {
    node.classList.toggle("lit", node.dataset.id === chosen?.dataset.id);
    node.classList.toggle("kin", chosen != null && node.dataset.document === chosen.dataset.document);
  }
}

function toggle(node) {
  const list = listOf(node);
  const next = card(list, view.lists[list].get(node.dataset.id), view, !node.classList.contains("open"));
  node.replaceWith(next);
  next.focus();
  showJudgments();
  draw();
}

function step(node, by) {
  const siblings = cards(node.parentElement);
  siblings[siblings.indexOf(node) + by]?.focus();
}

function cross(node, by) {
  const list = LISTS[LISTS.indexOf(listOf(node)) + by];
  if (!list) return;
  const others = cards(column(list));
  (twin(list, node.dataset.id) ?? others[cards(node.parentElement).indexOf(node)] ?? others.at(-1))?.focus();
}

const KEYS = {
  ArrowDown: (node) => step(node, 1),
  ArrowUp: (node) => step(node, -1),
  ArrowLeft: (node) => cross(node, -1),
  ArrowRight: (node) => cross(node, 1),
  Enter: toggle,
  r: (node) => node.querySelector(".relevant").click(),
  n: (node) => node.querySelector(".irrelevant").click(),
};

export const enter = () => cards(column("fused"))[0]?.focus();

// `judge` gets a document and its relevance, or null when a pressed button is pressed again.
export function listen(judge) {
  board.addEventListener("click", ({ target }) => {
    const node = target.closest(".card");
    const button = target.closest(".judge button");
    if (button) judge(node.dataset.document, button.ariaPressed === "true" ? null : Number(button.value));
    else if (node && getSelection().isCollapsed) toggle(node);
  });
  board.addEventListener("keydown", (event) => {
    const node = event.target.closest(".card");
    if (!node || !Object.hasOwn(KEYS, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    KEYS[event.key](node);
  });
  board.addEventListener("focusin", ({ target }) => {
    const chosen = target.closest(".card");
    for (const node of cards()) node.tabIndex = node === chosen ? 0 : -1; // the board is one tab stop
    light(chosen);
  });
  board.addEventListener("focusout", () => light(null));
  board.addEventListener("pointerover", ({ target }) => light(target.closest(".card")));
  board.addEventListener("pointerleave", () => light(document.activeElement.closest(".card")));
  new ResizeObserver(draw).observe(board);
}
