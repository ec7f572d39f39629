// The costliest data, and which part of it was used when.

import { chosenIndex, chosenSteps, IDS } from "./choices.js";
import { DATA, NONE, SCOPES, STEPS, TABLES } from "./data.js";
import { command, html, note, svg, switcher } from "./dom.js";
import { allLoads, byCost, groupBy, groupByTwo, ofRow, ofScope, Sums } from "./figures.js";
import { counted, percent } from "./format.js";
import { HAS_NODES } from "./layers.js";
import { box, legend, plot, SERIES_COLOURS } from "./plot.js";
import { costColumns, largestParts, nameButton, table } from "./table.js";
import { timeTicks, wholeStepFactor } from "./timeline.js";

/**
 * @typedef {import("./choices.js").Narrowing} Narrowing
 * @typedef {{ key: number, sums: Sums }} Row
 * @typedef {import("./table.js").Column<Row>} RowColumn
 */

const MAX_STRIPS = 3;
const MIN_STRIP_SHARE = 0.02;
const SHADES = 12;

/**
 * The listed rows of some groups, costliest first, and the one for all that is not listed.
 * @param {Map<number, Sums>} groups
 */
export function rankedRows(groups) {
  const rows = byCost(groups).map(([key, sums]) => ({ key, sums }));
  const rest = rows.find(({ key }) => key === NONE);
  return {
    rows: rows.filter((row) => row !== rest),
    rest: rest ?? /** @type {false} */ (false),
    total: Sums.of(groups.values()),
  };
}

/**
 * What the row of all that a list leaves out is called.
 * @param {import("./data.js").List<unknown>} list
 * @param {string} noun
 */
export const unlisted = (list, noun) =>
  `Not listed: the run's ${counted(list.distinct - list.items.length, `cheapest ${noun}`)}`;

/** @param {Narrowing} all */
export function objectsView(all) {
  const narrowing = all.without("object");
  const { rows, rest, total } = rankedRows(groupBy(TABLES.code, narrowing, ofScope("object")));
  const { items } = DATA.objects;
  /** @type {(head: string, key: string) => RowColumn} */
  const nodes = (head, key) => {
    const known = (/** @type {number} */ _, /** @type {number} */ scope) =>
      SCOPES.keys[key][scope] === NONE ? null : SCOPES.keys[key][scope];
    const parts = groupByTwo(TABLES.code, narrowing, ofScope("object"), known);
    return { head, kind: "words", cell: (row) => largestParts(parts.get(row.key), (node) => `node\u00a0${node}`, 2) };
  };
  /** @type {RowColumn[]} */
  const columns = [
    {
      head: "Object",
      kind: "name",
      cell: ({ key }) =>
        key === NONE ? unlisted(DATA.objects, "object") : nameButton("object", IDS.object[key], items[key]),
      order: ({ key }) => items[key].short,
    },
    ...costColumns(total),
    { head: "Size", kind: "figure", cell: ({ key }) => items[key]?.size },
    ...(HAS_NODES ? [nodes("Homes", "memoryNode"), nodes("Read from", "cpuNode")] : []),
  ];
  const chosen = chosenIndex("object");
  return [
    table({ id: "objects", noun: "objects", columns, rows, rest, isChosen: ({ key }) => key === chosen }),
    command("report FILE --by object", narrowing),
  ];
}

/**
 * The cells of one strip as one path for each style.
 * @param {Narrowing} narrowing
 * @param {number} index
 * @param {string | null} nodeKey The key whose costliest value colours a cell. Without one, its cost does.
 */
function stripShapes(narrowing, index, nodeKey) {
  const [first, end] = chosenSteps();
  const { strip, band } = TABLES.addresses.keys;
  const { step } = SCOPES.keys;
  const cellOf = (/** @type {number} */ row, /** @type {number} */ scope) =>
    strip[row] === index && step[scope] !== NONE ? band[row] * STEPS + step[scope] : null;
  const cells = groupByTwo(TABLES.addresses, narrowing, cellOf, nodeKey ? ofScope(nodeKey) : () => 0);
  const costOf = (/** @type {number} */ cell) =>
    Sums.of(cells.get(cell)?.values() ?? []).cost * wholeStepFactor(cell % STEPS);
  const hottest = [...cells.keys()].reduce((most, cell) => Math.max(most, costOf(cell)), 0);
  const place = (/** @type {number} */ edge) =>
    (DATA.edges[edge] - DATA.edges[first]) / (DATA.edges[end] - DATA.edges[first] || 1);
  const { bands } = DATA.strips[index];
  /** @type {Map<string, string>} */
  const paths = new Map();
  for (const [cell, parts] of cells) {
    const [row, column] = [Math.floor(cell / STEPS), cell % STEPS];
    const shade = Math.ceil(SHADES * Math.sqrt(costOf(cell) / hottest)) / SHADES;
    const style = nodeKey ? `fill:var(--${nodeColour(byCost(parts)[0][0])})` : `fill:var(--accent);opacity:${shade}`;
    paths.set(
      style,
      (paths.get(style) ?? "") + box(place(column), place(column + 1), row / bands, Math.min(1, (row + 1) / bands)),
    );
  }
  return [...paths].map(([style, d]) => svg("path", { d, style }));
}

/** @param {number} node */
function nodeColour(node) {
  const index = DATA.nodes.findIndex(({ id }) => id === node);
  if (index === NONE) return "unknown";
  return DATA.nodes.length <= SERIES_COLOURS ? `series-${index}` : `node-${index}`;
}

// More nodes than there are series colours get hues all around the circle.
DATA.nodes.forEach((_, index) => {
  const colour = `oklch(${index % 2 ? 0.78 : 0.58} 0.14 ${250 + (360 * index) / DATA.nodes.length})`;
  document.documentElement.style.setProperty(`--node-${index}`, colour);
});

/** @param {Narrowing} narrowing */
export function addressesView(narrowing) {
  const [control, colour] = switcher(
    "addresses.colour",
    "Colour by",
    HAS_NODES ? ["home", "reader", "cost"] : ["cost"],
  );
  const nodeKey = colour === "cost" ? null : colour === "home" ? "memoryNode" : "cpuNode";
  const total = allLoads(narrowing);
  const all = byCost(groupBy(TABLES.addresses, narrowing, ofRow(TABLES.addresses, "strip")));
  const shown = all
    .slice(0, MAX_STRIPS)
    .filter(([, sums], at) => at === 0 || sums.cost >= MIN_STRIP_SHARE * total.cost);
  if (shown.length === 0) return [note("This selection has no address in the costliest objects.")];
  const [first, end] = chosenSteps();
  const figures = shown.map(([index, sums], at) => {
    const { object, label, size } = DATA.strips[index];
    const name = object === null ? "" : nameButton("object", IDS.object[object], DATA.objects.items[object]);
    return plot({
      title: html("span", {}, name, `${label}: ${percent(sums.costShare(total))}`),
      height: shown.length === 1 ? 200 : 112,
      x: at === shown.length - 1 ? timeTicks(DATA.edges[first], DATA.edges[end]) : [],
      y: [
        { at: 0, label: "0" },
        { at: 1, label: size },
      ],
      shapes: stripShapes(narrowing, index, nodeKey),
    });
  });
  const keys = nodeKey
    ? legend(DATA.nodes.map(({ id }) => ({ name: `node ${id}`, colour: nodeColour(id ?? NONE) })))
    : null;
  return [html("div", { class: "controls" }, control), ...figures, keys];
}
