// How latency is distributed, and who served the loads.

import { DATA, NONE, TABLES } from "./data.js";
import { command, html, note } from "./dom.js";
import { groupBy, groupByTwo, ofRow, Sums } from "./figures.js";
import { count, percent } from "./format.js";
import { colouring } from "./layers.js";
import { legend, plot, stackedBars, tipArea } from "./plot.js";
import { costColumns, table } from "./table.js";

/** @typedef {import("./choices.js").Narrowing} Narrowing */

const binOf = ofRow(TABLES.latencies, "bin");
/** The axis is the whole run's under every choice, so that a peak stays where it was. */
const BINS = TABLES.latencies.keys.bin ?? new Float64Array();
const FIRST_BIN = BINS.reduce((least, bin) => Math.min(least, bin), Number.POSITIVE_INFINITY);
const BIN_COUNT = BINS.reduce((most, bin) => Math.max(most, bin - FIRST_BIN + 1), 0);

/** @param {number} bin */
function binName(bin) {
  const [least, most] = [DATA.latencyEdges[bin], DATA.latencyEdges[bin + 1] - 1];
  return least >= most ? count(least) : `${count(least)}–${count(most)}`;
}

/**
 * The bin that holds a percentile. The page has exact percentiles only for the whole run.
 * @param {Narrowing} narrowing
 * @param {number} share
 */
export function percentileRange(narrowing, share) {
  const bins = groupBy(TABLES.latencies, narrowing, binOf);
  let left = share * Sums.of(bins.values()).weight;
  for (const [bin, sums] of [...bins].sort((a, b) => a[0] - b[0])) {
    left -= sums.weight;
    if (left <= 0) return binName(bin);
  }
  return false;
}

/** @param {Narrowing} narrowing */
export function histogramView(narrowing) {
  const { control, keys, layerOf } = colouring("histogram", TABLES.code, narrowing);
  const groups = groupByTwo(TABLES.latencies, narrowing, binOf, layerOf);
  if (groups.size === 0) return [note("No load in this selection has a latency.")];
  const bins = Array.from({ length: BIN_COUNT }, (_, index) => FIRST_BIN + index);
  const sums = bins.map((bin) => Sums.of(groups.get(bin)?.values() ?? []));
  const total = Sums.of(sums);
  const layers = keys.map((key, layer) => ({
    ...key,
    values: bins.map((bin) => groups.get(bin)?.get(layer)?.share(total) ?? 0),
  }));
  const edges = [...bins.keys(), BIN_COUNT].map((index) => index / BIN_COUNT);
  const { shapes, y } = stackedBars(layers, edges);
  const tips = bins.map((bin, at) =>
    tipArea(edges[at], edges[at + 1], [
      `${binName(bin)} cycles: ${percent(sums[at].share(total))}`,
      ...layers.map(({ name, values }) => values[at] > 0 && `${percent(values[at])} ${name}`),
      `${percent(Sums.of(sums.slice(0, at + 1)).share(total))} are this fast or faster`,
    ]),
  );
  const powers = [...bins.keys()].filter((at) => {
    const edge = DATA.latencyEdges[bins[at]];
    return Number.isInteger(Math.log2(edge)) && DATA.latencyEdges[bins[at] + 1] > edge;
  });
  const x = powers
    .filter((_, index) => index % Math.ceil(powers.length / 7) === 0)
    .map((at) => ({ at: edges[at], label: count(DATA.latencyEdges[bins[at]]) }));
  const figure = plot({
    title: "Share of the loads, by latency in core cycles",
    height: 190,
    x,
    y,
    shapes: [...shapes, ...tips],
  });
  figure.append(legend(layers.filter(({ values }) => values.some((value) => value > 0))));
  return [html("div", { class: "controls" }, control), figure];
}

/** @param {Narrowing} narrowing */
export function levelsView(narrowing) {
  const groups = groupBy(TABLES.levels, narrowing, ofRow(TABLES.levels, "level"));
  const rows = [...groups].map(([key, sums]) => ({ key, sums, name: DATA.enums.level[key] ?? "unknown" }));
  rows.sort((a, b) => Number(a.key === NONE) - Number(b.key === NONE) || a.key - b.key);
  /** @type {import("./table.js").Column<(typeof rows)[number]>[]} */
  const percentiles = [50, 90, 99].map((rank, at) => ({
    head: `p${rank}`,
    kind: "figure",
    cell: ({ name }) => count(DATA.percentiles[name]?.[at] ?? null),
    order: ({ name }) => DATA.percentiles[name]?.[at] ?? null,
  }));
  /** @type {typeof percentiles} */
  const columns = [
    { head: "Level", kind: "name", cell: ({ name }) => name, order: ({ key }) => key },
    ...costColumns(Sums.of(groups.values())),
    ...(narrowing.isWhole && DATA.hasLatency ? percentiles : []),
  ];
  return [
    table({ id: "levels", noun: "loads", most: rows.length, columns, rows }),
    command("report FILE --by level", narrowing),
  ];
}
