// A table that sorts, says how many rows it leaves out, and can open a row.

import { DATA } from "./data.js";
import { button, choosing, html, note, SETTINGS, setting } from "./dom.js";
import { count, percent } from "./format.js";

/**
 * @typedef {import("./dom.js").Child} Child
 * @typedef {import("./figures.js").Sums} Sums
 */

/**
 * @template R
 * @typedef {object} Column
 * @property {string} head
 * @property {"name" | "words" | "figure" | "bar" | "line-number"} kind
 * @property {(row: R) => Child} cell
 * @property {(row: R) => number | string | null} [order] What it sorts by, if it sorts.
 */

/**
 * @template R
 * @typedef {object} TableSpec
 * @property {string} id Names its settings.
 * @property {Column<R>[]} columns
 * @property {R[]} rows
 * @property {string} noun What the rows are, in the plural.
 * @property {number} [most] How many rows it shows at first.
 * @property {R | false} [rest] A last row for all that the page does not list.
 * @property {(row: R) => boolean} [isChosen] Such a row is always shown.
 * @property {(row: R) => Child[]} [inside] What opens under a chosen row.
 * @property {(row: R) => string | false} [classOf]
 */

const ROWS_AT_FIRST = 10;
/** Only such a word may be broken to make a table fit. */
const LONG_WORD = /\S{19}/;

/**
 * @template R
 * @param {TableSpec<R>} spec
 */
function sortedRows({ id, columns, rows }) {
  const [head, direction] = (SETTINGS.get(`${id}.order`) ?? "").split("|");
  const order = columns.find((column) => column.head === head)?.order;
  if (!order) return rows;
  const ascending = (/** @type {R} */ a, /** @type {R} */ b) => {
    const [first, second] = [order(a) ?? -1, order(b) ?? -1];
    return typeof first === "string" ? first.localeCompare(String(second)) : first - Number(second);
  };
  return [...rows].sort((a, b) => (direction === "ascending" ? ascending(a, b) : ascending(b, a)));
}

/**
 * Names sort from A first and figures from the largest, and each the other way on a second click.
 * @template R
 * @param {string} id
 * @param {Column<R>} column
 */
function headCell(id, { head, kind, order }) {
  const [sorted, direction] = (SETTINGS.get(`${id}.order`) ?? "").split("|");
  const descendsNext = sorted === head ? direction === "ascending" : kind === "figure" || kind === "bar";
  const next = setting(`${id}.order`, `${head}|${descendsNext ? "descending" : "ascending"}`);
  const attributes = { scope: "col", class: kind, "aria-sort": sorted === head && direction };
  return html("th", attributes, order ? button({ ...next, "data-focus": `${id} ${head}` }, head) : head);
}

/**
 * @template R
 * @param {Column<R>} column
 * @param {R} row
 */
function bodyCell({ head, kind, cell }, row) {
  const element = html("td", { class: kind, "data-head": head }, cell(row));
  if (kind === "words" && LONG_WORD.test(element.textContent ?? "")) element.classList.add("long");
  return element;
}

/**
 * @template R
 * @param {TableSpec<R>} spec
 */
export function table(spec) {
  const { id, columns, rows, noun, most = ROWS_AT_FIRST, rest, isChosen, inside, classOf } = spec;
  if (rows.length === 0 && !rest) return note(`No ${noun} in this selection.`);
  const showsAll = SETTINGS.get(`${id}.rows`) === "all";
  const shown = sortedRows(spec).filter((row, index) => showsAll || index < most || isChosen?.(row));
  const line = (/** @type {R} */ row, /** @type {string | false | undefined} */ kind) =>
    html("tr", { class: kind }, ...columns.map((column) => bodyCell(column, row)));
  const body = html("tbody", {});
  for (const row of shown) {
    body.append(line(row, isChosen?.(row) ? "chosen" : classOf?.(row)));
    if (inside && isChosen?.(row)) {
      body.append(html("tr", { class: "inside" }, html("td", { colspan: columns.length }, ...inside(row))));
    }
  }
  if (rest && shown.length === rows.length) body.append(line(rest, "rest"));
  const toggle = { ...setting(`${id}.rows`, showsAll ? "first" : "all"), "data-focus": `${id} rows` };
  const more = html(
    "p",
    { class: "more" },
    `${count(shown.length)} of ${rest ? "the " : ""}${count(rows.length)} ${rest ? "listed " : ""}${noun}. `,
    button(toggle, showsAll ? "Show fewer" : "Show all"),
  );
  const head = html("thead", {}, html("tr", {}, ...columns.map((column) => headCell(id, column))));
  return html("div", { "data-table": id }, html("table", { class: "rows" }, head, body), rows.length > most && more);
}

/**
 * A share as a bar and a figure.
 * @param {number | null} share
 * @param {boolean} [isThin]
 */
export const bar = (share, isThin) =>
  html("span", { class: "meter", style: `--share:${share ?? 0}` }, percent(share) + (isThin ? "*" : ""));

/**
 * The figures of `report --by`.
 * @param {Sums} total
 * @returns {Column<{ sums: Sums }>[]}
 */
export function costColumns(total) {
  /** @type {(Column<{ sums: Sums }> | false)[]} */
  const columns = [
    {
      head: DATA.hasLatency ? "Latency share" : "Share",
      kind: "bar",
      cell: ({ sums }) => sums.samples > 0 && bar(sums.costShare(total), sums.isThin),
      order: ({ sums }) => sums.cost,
    },
    figure("Samples", (sums) => sums.samples, count),
    DATA.hasLatency && figure("Load share", (sums) => sums.share(total), percent),
    DATA.hasLatency && figure("Mean cycles", (sums) => sums.mean, count),
  ];
  return columns.filter((column) => column !== false);
}

/**
 * A column that is blank in a row without samples.
 * @param {string} head
 * @param {(sums: Sums) => number | null} read
 * @param {(value: number | null) => string} write
 * @returns {Column<{ sums: Sums }>}
 */
function figure(head, read, write) {
  return {
    head,
    kind: "figure",
    cell: ({ sums }) => sums.samples > 0 && write(read(sums)),
    order: ({ sums }) => read(sums),
  };
}

/**
 * A name that can be chosen. Its tip has all of it.
 * @param {string} kind
 * @param {string} id
 * @param {import("./data.js").Name} name
 */
export function nameButton(kind, id, { name, short }) {
  return button(
    { ...choosing(kind, id), class: name === null && "unknown", "data-tip": name !== short && name },
    short,
  );
}

/**
 * The largest parts of a whole, such as `node 0: 85%, node 1: 9%, 2 more`. One that is alone has no share.
 * @param {Map<number, Sums> | undefined} parts
 * @param {(key: number) => string | null | undefined} nameOf Parts without a name count in the whole, and are not shown.
 * @param {number} most
 */
export function largestParts(parts, nameOf, most) {
  const all = [...(parts ?? [])].sort((a, b) => b[1].weight - a[1].weight || a[0] - b[0]);
  const whole = all.reduce((sum, [, sums]) => sum + sums.weight, 0);
  const named = all.filter(([key, sums]) => nameOf(key) && sums.weight >= 0.005 * whole);
  const texts = named.slice(0, most).map(([key, sums]) => {
    const points = Math.round((100 * sums.weight) / whole);
    return points === 100 ? String(nameOf(key)) : `${nameOf(key)}:\u00a0${points}%`;
  });
  if (named.length > most) texts.push(`${named.length - most}\u00a0more`);
  return texts.join(", ");
}
