// The node matrix, and the same loads as bands from each node's CPUs down to each node's memory.

import { cellId, MATRIX_TERMS } from "./choices.js";
import { DATA, NONE, SCOPES, TABLES } from "./data.js";
import { button, choosing, command, html, note, svg, switcher } from "./dom.js";
import { groupByTwo, ofRow, ofScope, Sums } from "./figures.js";
import { cellName, count, counted, nodeId, percent } from "./format.js";
import { HAS_NODES } from "./layers.js";
import { drawing, legend, SIDE } from "./plot.js";

/**
 * @typedef {import("./choices.js").Narrowing} Narrowing
 * @typedef {Map<number, Map<number, Sums>>} Grid Sums by row and by column.
 */

/** With more columns than this, a cell has room only for one figure. */
const DETAILED_COLUMNS = 8;
const MAX_NODES_WITH_BANDS = 8;
const CPU_NODES = DATA.cpuNodes.map((node) => node ?? NONE);
const MEMORY_NODES = DATA.memoryNodes.map((node) => node ?? NONE);

/** @param {Grid} grid */
const cellsOf = (grid) => [...grid.values()].flatMap((row) => [...row.values()]);

/**
 * @param {string} name
 * @param {Sums} sums
 * @param {Sums} total
 * @param {number[]} [percentiles]
 */
function cellTip(name, sums, total, percentiles) {
  const lines = [name, `${percent(sums.share(total))}, ${counted(sums.samples, "sample")}`];
  if (sums.mean !== null) lines.push(`mean ${count(sums.mean)} cycles`);
  if (percentiles) lines.push(percentiles.map((cycles, at) => `p${[50, 90, 99][at]} ${count(cycles)}`).join(", "));
  return lines.join("\n");
}

/**
 * @param {Grid} grid
 * @param {{ columns: number[], head: (column: number) => string, isByNode: boolean, isWhole: boolean }} shape
 */
function matrix(grid, { columns, head, isByNode, isWhole }) {
  const [control, colour] = switcher("matrix.colour", "Colour by", DATA.hasLatency ? ["share", "latency"] : ["share"]);
  const total = Sums.of(cellsOf(grid));
  const heat = (/** @type {Sums} */ sums) => (colour === "share" ? Math.sqrt(sums.weight) : (sums.mean ?? 0));
  const hottest = Math.max(...cellsOf(grid).map(heat));
  const isDetailed = columns.length <= DETAILED_COLUMNS;
  const cell = (/** @type {number} */ from, /** @type {number} */ column) => {
    const sums = grid.get(from)?.get(column);
    const kind = isByNode && from === column && from !== NONE && "local";
    if (!sums) return html("td", { class: kind });
    const figures = [percent(sums.share(total)) + (sums.isThin ? "*" : ""), sums.mean !== null && count(sums.mean)];
    const [first, second] = colour === "share" ? figures : figures.reverse();
    const content = [html("b", {}, first || "–"), isDetailed && second && html("small", {}, second)];
    const name = isByNode ? cellName(from, column) + DATA.words.cell : `${head(column)} from node ${nodeId(from)}`;
    const tip = cellTip(name, sums, total, isByNode && isWhole ? DATA.percentiles[cellId(from, column)] : undefined);
    const inside = isByNode
      ? [button({ ...choosing("cell", cellId(from, column)), "aria-label": tip }, ...content)]
      : content;
    return html("td", { class: kind, style: `--heat:${heat(sums) / hottest || 0}`, "data-tip": tip }, ...inside);
  };
  const heads = html("tr", {}, html("th", {}), ...columns.map((it) => html("th", { scope: "col" }, head(it))));
  const rows = CPU_NODES.map((from) =>
    html("tr", {}, html("th", { scope: "row" }, `CPU ${nodeId(from)}`), ...columns.map((column) => cell(from, column))),
  );
  const body = html(
    "table",
    { class: isDetailed ? "matrix" : "matrix dense", style: `--columns:${columns.length}` },
    heads,
    ...rows,
  );
  return html("div", { style: `--columns:${columns.length}` }, control, html("div", { class: "scroll" }, body));
}

/**
 * A node's bands lie side by side in the order of their other ends.
 * @param {Grid} grid
 */
function bands(grid) {
  const places = [...new Set([...CPU_NODES, ...MEMORY_NODES])].sort(
    (a, b) => Number(a === NONE) - Number(b === NONE) || a - b,
  );
  if (places.length > MAX_NODES_WITH_BANDS) return null;
  const total = Sums.of(cellsOf(grid));
  const share = (/** @type {number} */ from, /** @type {number} */ home) =>
    grid.get(from)?.get(home)?.share(total) ?? 0;
  const asks = places.map((from) => places.reduce((sum, home) => sum + share(from, home), 0));
  const serves = places.map((home) => places.reduce((sum, from) => sum + share(from, home), 0));
  const pitch = SIDE / places.length;
  const scale = (0.7 * pitch) / Math.max(...asks, ...serves);
  const [tops, bottoms] = [asks, serves].map((sums) => sums.map((sum, at) => pitch * (at + 0.5) - (scale * sum) / 2));
  const shapes = places.flatMap((from, row) =>
    places.flatMap((home, column) => {
      const sums = grid.get(from)?.get(home);
      if (!sums) return [];
      const width = scale * share(from, home);
      const [top, bottom, middle] = [tops[row], bottoms[column], SIDE / 2];
      tops[row] += width;
      bottoms[column] += width;
      const down = `M${top} 0C${top} ${middle} ${bottom} ${middle} ${bottom} ${SIDE}h${width}`;
      const up = `C${bottom + width} ${middle} ${top + width} ${middle} ${top + width} 0Z`;
      const colour = from === NONE || home === NONE ? "unknown" : from === home ? "local" : "remote";
      const tip = cellTip(cellName(from, home) + DATA.words.cell, sums, total);
      return svg("path", {
        ...choosing("cell", cellId(from, home)),
        d: down + up,
        style: `fill:var(--${colour})`,
        "data-tip": tip,
      });
    }),
  );
  /** @type {(shares: number[], having: number[], part: "cpus" | "memory") => HTMLElement} */
  const boxes = (shares, having, part) => {
    const items = places.map((place, at) => {
      const size = DATA.nodes.find(({ id }) => id === place)?.[part];
      if (!having.includes(place)) return html("li", { class: "absent" });
      const name = place === NONE ? "?" : places.length > 4 ? String(place) : `node ${place}`;
      return html(
        "li",
        { "data-tip": size },
        html("b", {}, name),
        places.length <= 4 && html("small", {}, size),
        percent(shares[at]),
      );
    });
    return html("ul", { class: "boxes" }, ...items);
  };
  const side = (/** @type {string} */ text) => html("p", { class: "side" }, text);
  const keys = legend(["local", "remote"].map((name) => ({ name, colour: name })));
  const [top, bottom] = [boxes(asks, CPU_NODES, "cpus"), boxes(serves, MEMORY_NODES, "memory")];
  return html(
    "figure",
    { class: "bands" },
    side("CPUs that asked"),
    top,
    drawing(shapes),
    bottom,
    side("Memory that served"),
    keys,
  );
}

/**
 * Stands in for the matrix where no page's node is known.
 * @param {Narrowing} narrowing
 */
function levelsByNode(narrowing) {
  const grid = groupByTwo(TABLES.levels, narrowing, ofScope("cpuNode"), ofRow(TABLES.levels, "level"));
  const columns = [...new Set([...grid.values()].flatMap((row) => [...row.keys()]))].sort((a, b) => a - b);
  const head = (/** @type {number} */ level) => DATA.enums.level[level] ?? "unknown";
  return [
    matrix(grid, { columns, head, isByNode: false, isWhole: false }),
    command("report FILE --by cpu-node,level", narrowing),
  ];
}

/** @param {Narrowing} all */
export function nodesView(all) {
  if (!DATA.hasHomes && TABLES.levels.rows > 0) return levelsByNode(all);
  const narrowing = all.without("cell");
  const { isCounted, cpuNode } = SCOPES.keys;
  const grid = groupByTwo(
    TABLES.code,
    narrowing,
    (_, scope) => (isCounted[scope] ? cpuNode[scope] : null),
    ofScope("memoryNode"),
  );
  if (grid.size === 0) return [note("This selection has no load that the matrix counts.")];
  const prefix = MEMORY_NODES.length > DETAILED_COLUMNS ? "" : "mem ";
  const head = (/** @type {number} */ home) => prefix + nodeId(home);
  const shape = { columns: MEMORY_NODES, head, isByNode: true, isWhole: narrowing.isWhole };
  return [
    html("div", { class: "pair" }, matrix(grid, shape), HAS_NODES && bands(grid)),
    command("report FILE --by cpu-node,mem-node", narrowing, MATRIX_TERMS),
  ];
}
