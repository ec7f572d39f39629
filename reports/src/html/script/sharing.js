// The contended cache lines. An opened one shows who read and wrote each offset, and in which code.

import { chosenIndex, IDS } from "./choices.js";
import { DATA, TABLES } from "./data.js";
import { command, html, note } from "./dom.js";
import { allLoads, groupBy, Sums } from "./figures.js";
import { count, counted } from "./format.js";
import { bar, nameButton, table } from "./table.js";

/**
 * @typedef {import("./choices.js").Narrowing} Narrowing
 * @typedef {{ key: number, loads: Sums, stores: number, hitm: number }} Accesses
 * @typedef {import("./table.js").Column<Accesses>} AccessColumn
 */

/**
 * The accesses to the contended lines, for each value of a key.
 * @param {Narrowing} narrowing
 * @param {(row: number) => number | null} keyOf
 * @returns {Accesses[]}
 */
function accessesBy(narrowing, keyOf) {
  const { contention } = TABLES;
  const [loads, stores, hitm] = ["isLoad", "isStore", "isHitm"].map((flag) =>
    groupBy(contention, narrowing, (row) => (contention.keys[flag][row] ? keyOf(row) : null)),
  );
  const keys = [...new Set([...loads.keys(), ...stores.keys()])].sort((a, b) => a - b);
  return keys.map((key) => ({
    key,
    loads: loads.get(key) ?? new Sums(),
    stores: stores.get(key)?.samples ?? 0,
    hitm: hitm.get(key)?.samples ?? 0,
  }));
}

/** @returns {AccessColumn[]} */
function accessCounts() {
  /** @type {(head: string, read: (row: Accesses) => number) => AccessColumn} */
  const column = (head, read) => ({ head, kind: "figure", cell: (row) => count(read(row)), order: read });
  return [
    ...(DATA.seesSnoops ? [column("HITM", (row) => row.hitm)] : []),
    column("Loads", (row) => row.loads.samples),
    column("Stores", (row) => row.stores),
  ];
}

/**
 * @param {Narrowing} narrowing
 * @param {number} index
 */
function offsetsOf(narrowing, index) {
  const line = DATA.contended.items[index];
  const { keys } = TABLES.contention;
  const rows = accessesBy(narrowing, (row) => (keys.line[row] === index ? keys.offset[row] : null));
  /** @type {AccessColumn[]} */
  const described = DATA.offsetHeads.map((head, at) => ({
    head,
    kind: "words",
    cell: ({ key }) => line.offsets.find(({ offset }) => offset === key)?.cells[at],
  }));
  /** @type {AccessColumn[]} */
  const columns = [{ head: "Offset", kind: "figure", cell: ({ key }) => String(key) }, ...accessCounts(), ...described];
  return [
    html("p", { class: "meaning" }, line.meaning),
    table({ id: "offsets", noun: "offsets", most: 16, columns, rows }),
    !narrowing.isWhole &&
      note("The counts are of this selection. The verdict, threads, nodes and code are of the whole run."),
  ];
}

/** @param {Narrowing} narrowing */
export function sharingView(narrowing) {
  const { items, distinct } = DATA.contended;
  const rows = accessesBy(narrowing, (row) => TABLES.contention.keys.line[row]);
  if (!narrowing.isWhole) rows.sort((a, b) => b.hitm - a.hitm || b.loads.cost - a.loads.cost);
  const total = allLoads(narrowing);
  /** @type {AccessColumn[]} */
  const columns = [
    {
      head: "Line",
      kind: "name",
      cell: ({ key }) => nameButton("line", IDS.line[key], { name: items[key].address, short: items[key].address }),
    },
    { head: "Object", kind: "name", cell: ({ key }) => items[key].objects },
    { head: "Verdict", kind: "words", cell: ({ key }) => items[key].verdict, order: ({ key }) => items[key].verdict },
    {
      head: DATA.hasLatency ? "Latency share" : "Share",
      kind: "bar",
      cell: ({ loads }) => bar(loads.costShare(total), loads.isThin),
      order: ({ loads }) => loads.cost,
    },
    ...accessCounts(),
    {
      head: "Threads",
      kind: "figure",
      cell: ({ key }) => count(items[key].threads),
      order: ({ key }) => items[key].threads,
    },
  ];
  const chosen = chosenIndex("line");
  const inside = () => offsetsOf(narrowing, chosen);
  return [
    table({ id: "sharing", noun: "contended lines", columns, rows, isChosen: ({ key }) => key === chosen, inside }),
    distinct > items.length &&
      note(`The page has the worst ${items.length} of the run's ${counted(distinct, "contended line")}.`),
    command("sharing FILE", narrowing),
  ];
}
