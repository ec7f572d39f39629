// The main figures, the bar of choices, and where the CPU time went.

import { Narrowing } from "./choices.js";
import { DATA, NONE, TABLES } from "./data.js";
import { button, command, html, note } from "./dom.js";
import { allLoads, DISTANCE, distanceOf, groupBy, memoryBound, ofRow, remoteShare, Sums } from "./figures.js";
import { count, percent } from "./format.js";
import { percentileRange } from "./latency.js";
import { HAS_NODES } from "./layers.js";
import { bar, table } from "./table.js";

const WHOLE_RUN = allLoads(new Narrowing([]));

/**
 * @param {Narrowing} narrowing
 * @returns {[string | false, string][]}
 */
function latencyTiles(narrowing) {
  const exact = narrowing.isWhole ? DATA.percentiles.all : null;
  return [
    [exact ? count(exact[0]) : percentileRange(narrowing, 0.5), "cycles, median"],
    [exact ? count(exact[2]) : percentileRange(narrowing, 0.99), "cycles, 99th percentile"],
  ];
}

/**
 * @param {Narrowing} narrowing
 * @returns {[string | false, string]}
 */
function memoryBoundTile(narrowing) {
  if (narrowing.isWhole && DATA.cpuTime) {
    const [low, high] = DATA.cpuTime.interval.map(percent);
    return [percent(DATA.cpuTime.memoryBound), `of ${DATA.cpuTime.whole} waits for memory (${low} to ${high})`];
  }
  const share = memoryBound(groupBy(TABLES.cpuTime, narrowing, ofRow(TABLES.cpuTime, "verdict")));
  return [share !== null && percent(share), `of ${DATA.words.cpuTime} waits for memory`];
}

/** @param {Narrowing} narrowing */
export function tilesView(narrowing) {
  const byDistance = groupBy(TABLES.code, narrowing, distanceOf);
  const loads = Sums.of(byDistance.values());
  const far = Sums.of([...byDistance].filter(([distance]) => distance !== DISTANCE.cached).map(([, sums]) => sums));
  const remote = HAS_NODES ? remoteShare(byDistance) : null;
  /** @type {[string | false, string][]} */
  const tiles = [
    memoryBoundTile(narrowing),
    [count(loads.samples), DATA.words.samples],
    [loads.mean !== null && count(loads.mean), "cycles, mean"],
    ...(DATA.hasLatency ? latencyTiles(narrowing) : []),
    [DATA.hasLatency && DATA.isBeyondCaches && percent(far.share(loads)), "of loads left the caches"],
    [remote !== null && percent(remote), DATA.words.remote],
  ];
  const items = tiles.map(([value, label]) => value && html("li", {}, html("b", {}, value), label));
  return [html("ul", { class: "tiles" }, ...items)];
}

/** @param {Narrowing} narrowing */
export function choicesView(narrowing) {
  if (narrowing.isWhole) return [];
  const chips = narrowing.choices.map(({ kind, label }) =>
    button(
      { class: "chip", "data-drop": kind, "aria-label": `Drop the ${kind} ${label}` },
      html("small", {}, kind),
      html("span", {}, label),
    ),
  );
  const share = percent(allLoads(narrowing).costShare(WHOLE_RUN) ?? 0);
  return [...chips, html("output", {}, `${share} of the ${DATA.words.cost}`), button({ "data-drop": "all" }, "Clear")];
}

/** @param {Narrowing} narrowing */
export function cpuTimeView(narrowing) {
  const byClass = groupBy(TABLES.cpuTime, narrowing, ofRow(TABLES.cpuTime, "class"));
  const total = Sums.of(byClass.values());
  // Only the whole run knows the kernel's time if that was not sampled, and what the kernel did.
  const time = (narrowing.isWhole && DATA.cpuTime) || {
    whole: DATA.words.cpuTime,
    seconds: total.weight / 1e9,
    classes: [...byClass].sort((a, b) => a[0] - b[0]).map(([key, sums]) => [DATA.enums.class[key], sums.share(total)]),
  };
  const rows = time.classes.map(([name, share]) => ({ name: String(name), share: Number(share) }));
  const addresses = groupBy(TABLES.cpuTime, narrowing, ofRow(TABLES.cpuTime, "address"));
  addresses.delete(NONE);
  const loads = Sums.of(addresses.values());
  const [exact, inferred, none] = [0, 1, 2].map((key) => percent(addresses.get(key)?.share(loads) ?? 0));
  return [
    note(`Where ${time.seconds.toFixed(2)} s of ${time.whole} went.`),
    table({
      id: "cpu-time",
      noun: "samples",
      most: rows.length,
      rows,
      columns: [
        { head: "Share", kind: "bar", cell: (row) => bar(row.share), order: (row) => row.share },
        { head: "Spent", kind: "words", cell: (row) => row.name },
      ],
    }),
    loads.samples > 0 &&
      note(`Of the time at loads, ${exact} has an exact address, ${inferred} an inferred one and ${none} none.`),
    command("report FILE", narrowing),
  ];
}
