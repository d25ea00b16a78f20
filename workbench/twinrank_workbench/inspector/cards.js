// One passage in one list.
import { element, number } from "./dom.js";

export const LEGS = { dense: "Dense", bm25: "BM25" };
const LEAD_IN = 40; // characters kept before the first match, in a closed card

// The server cuts text into pieces, every second one a match, so no offsets cross between languages.
const marked = (pieces) => pieces.map((piece, at) => (at % 2 ? element("mark", {}, piece) : piece));

function excerpt([first, ...rest]) {
  if (!rest.length || first.length <= LEAD_IN) return [first, ...rest];
  const tail = Array.from(first).slice(-LEAD_IN).join("");
  return [`…${tail.slice(tail.search(/\s/) + 1)}`, ...rest];
}

export const share = (hit, leg, { k, weights }) => weights[leg] / (k + hit[`${leg}_rank`]);

function arithmetic(hit, settings) {
  const parts = Object.keys(LEGS)
    .filter((leg) => hit[`${leg}_rank`] != null)
    .map((leg) => {
      const sum = `${number(settings.weights[leg])}/(${number(settings.k)}+${hit[`${leg}_rank`]})`;
      return element("b", { className: leg, title: `${LEGS[leg]}: weight / (k + rank)` }, sum);
    });
  const joined = parts.flatMap((part, at) => (at ? [" + ", part] : [part]));
  return element("span", { className: "sum" }, ...joined, " = ", element("b", {}, hit.score.toFixed(4)));
}

function standing(list, entry, hit) {
  const score = list === "dense" ? `cos ${entry.score.toFixed(3)}` : `score ${entry.score.toFixed(2)}`;
  return element("span", {}, `${score} → `, element("b", {}, hit.rank ? `fused ${hit.rank}` : "cut"));
}

function moves(hit) {
  const steps = Object.entries(hit.moves ?? {}).map(([step, amount]) => `${step} ${number(amount, 3)}`);
  const from = hit.fused_rank ?? hit.rank;
  if (!steps.length && from === hit.rank) return null;
  const arrow = from > hit.rank ? "↑" : from < hit.rank ? "↓" : "=";
  return element("p", { className: "moves" }, [`${arrow} #${from} after fusion`, ...steps].join(" · "));
}

function details({ document_id, source, metadata }) {
  const rows = [
    ["document", document_id],
    ["source", source],
    ...Object.entries(metadata).map(([key, value]) => [key, JSON.stringify(value)]),
  ];
  return element("dl", {}, ...rows.flatMap(([key, value]) => [element("dt", {}, key), element("dd", {}, value)]));
}

function verdict(className, title, sign, value) {
  return element("button", { className, title, value, ariaLabel: title, type: "button", tabIndex: -1 }, sign);
}

export function card(list, entry, view, open) {
  const passage = view.passages.get(entry.id);
  const pieces = view.marks.get(entry.id);
  const title = passage.title ? marked(pieces.title) : [passage.document_id];
  const node = element(
    "li",
    { className: open ? "card open" : "card", tabIndex: -1 },
    element("span", { className: "rank" }, String(entry.rank)),
    element("h3", { dir: "auto" }, ...title),
    element("span", { className: "judge" },
      verdict("relevant", "Relevant", "✓", 1), verdict("irrelevant", "Not relevant", "✕", 0)),
    element("p", { className: "text", dir: "auto" }, ...marked(open ? pieces.text : excerpt(pieces.text))),
    element("div", { className: "facts" },
      element("span", { className: "id", title: entry.id }, entry.id),
      list === "fused" ? arithmetic(entry, view.settings) : standing(list, entry, view.fused.get(entry.id))),
    list === "fused" ? moves(entry) : null,
    open ? details(passage) : null,
  );
  Object.assign(node.dataset, { id: entry.id, document: entry.document_id });
  return node;
}
