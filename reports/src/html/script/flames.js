// The flame graph. Each function lies under its caller, as wide as its share of the cost.

import { DATA, NONE, TABLES } from "./data.js";
import { button, html, note, SETTINGS, setting } from "./dom.js";
import { groupBy, ofRow, Sums } from "./figures.js";
import { percent } from "./format.js";

const FLAME_ROW_PIXELS = 20;
/** As parts of the graph's width. */
const NARROWEST_DRAWN = 0.001;
const NARROWEST_IN_TAB_ORDER = 0.05;

/**
 * The calls that each call makes, in alphabetical order. NONE makes the outermost ones.
 * @type {Map<number, number[]>}
 */
const CALLEES = new Map();
for (const call of [...DATA.calls.keys()].sort((a, b) => DATA.calls[a].short.localeCompare(DATA.calls[b].short))) {
  const caller = DATA.calls[call].caller ?? NONE;
  CALLEES.set(caller, [...(CALLEES.get(caller) ?? []), call]);
}

/** @param {import("./choices.js").Narrowing} narrowing */
export function flamesView(narrowing) {
  const own = groupBy(TABLES.calls, narrowing, ofRow(TABLES.calls, "call"));
  const total = Sums.of(own.values()).cost;
  if (total === 0) return [note("No loads in this selection.")];
  // A caller comes before its callees in the list, so one pass from the end adds up every subtree.
  const costs = DATA.calls.map((_, call) => own.get(call)?.cost ?? 0);
  for (let call = costs.length - 1; call >= 0; call--) {
    const { caller } = DATA.calls[call];
    if (caller !== null) costs[caller] += costs[call];
  }
  const zoomed = Number(SETTINGS.get("flames.zoom") ?? NONE);
  const root = costs[zoomed] > 0 ? zoomed : NONE;
  const costOf = (/** @type {number} */ call) => (call === NONE ? total : costs[call]);

  const graph = html("div", { class: "flames" });
  let deepest = 0;
  /** @type {(call: number, left: number, width: number, depth: number) => void} */
  const place = (call, left, width, depth) => {
    const { name, short } = DATA.calls[call] ?? { name: "all", short: "all" };
    const hue = [...short].reduce((sum, letter) => sum + letter.charCodeAt(0), 0) % 40;
    const share = percent(costOf(call) / total);
    const attributes = {
      ...setting("flames.zoom", String(call)),
      class: (call === NONE || short.startsWith("[")) && "unnamed",
      style: `left:${left * 100}%;width:${width * 100}%;top:${depth * FLAME_ROW_PIXELS}px;--hue:${hue}`,
      tabindex: width < NARROWEST_IN_TAB_ORDER && -1,
      "data-tip": `${name}\n${share} of the ${DATA.words.cost}`,
    };
    graph.append(button(attributes, `${short} ${share}`));
    deepest = Math.max(deepest, depth);
  };
  const above = [];
  for (let call = root; call !== NONE; ) {
    call = DATA.calls[call].caller ?? NONE;
    above.unshift(call);
  }
  for (const [depth, call] of above.entries()) place(call, 0, 1, depth);
  const pending = [{ call: root, left: 0, depth: above.length }];
  for (const { call, left, depth } of pending) {
    place(call, left, costOf(call) / costOf(root), depth);
    let next = left;
    for (const callee of CALLEES.get(call) ?? []) {
      const width = costs[callee] / costOf(root);
      if (width >= NARROWEST_DRAWN) pending.push({ call: callee, left: next, depth: depth + 1 });
      next += width;
    }
  }
  graph.style.height = `${(deepest + 1) * FLAME_ROW_PIXELS}px`;
  return [graph];
}
