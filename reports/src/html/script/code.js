// The costliest functions and source lines. A chosen function opens its lines and its instructions.

import { chosenIndex, IDS } from "./choices.js";
import { DATA, NONE, TABLES } from "./data.js";
import { command, html, note } from "./dom.js";
import { byCost, groupBy, groupByTwo, ofRow, ofScope, Sums } from "./figures.js";
import { count, withoutFolder } from "./format.js";
import { rankedRows, unlisted } from "./objects.js";
import { costColumns, largestParts, nameButton, table } from "./table.js";

/**
 * @typedef {import("./choices.js").Narrowing} Narrowing
 * @typedef {import("./objects.js").Row} Row
 * @typedef {import("./objects.js").RowColumn} RowColumn
 * @typedef {(row: number, scope: number) => number} KeyOf
 * @typedef {Row & { file: string, number: number, follows?: boolean }} LineRow
 */

/** How many lines of source text are shown around each sampled line. */
const CONTEXT_LINES = 2;
/** An opened function shows the lines and instructions that have this much of its cost. */
const MIN_OPENED_SHARE = 0.005;

/** @param {string} key */
const ofCode = (key) => ofRow(TABLES.code, key);

/**
 * The columns for how each group walks its data, and what that data is. One that would be empty is left out.
 * @param {Narrowing} narrowing
 * @param {KeyOf} keyOf
 * @param {("Pattern" | "Field" | "Object")[]} heads
 * @returns {RowColumn[]}
 */
function accessColumns(narrowing, keyOf, heads) {
  /** @type {Record<string, [KeyOf, (key: number) => string | null | undefined]>} */
  const parts = {
    Pattern: [ofCode("pattern"), (key) => DATA.enums.pattern[key]],
    Field: [ofCode("field"), (key) => DATA.fields[key]?.label],
    Object: [ofScope("object"), (key) => DATA.objects.items[key]?.name && DATA.objects.items[key].short],
  };
  return heads.flatMap((head) => {
    const [partOf, nameOf] = parts[head];
    const groups = groupByTwo(TABLES.code, narrowing, keyOf, partOf);
    const text = (/** @type {number} */ key) => largestParts(groups.get(key), nameOf, 1);
    return [...groups.keys()].some(text)
      ? [{ head, kind: "words", cell: (row) => row.sums.samples > 0 && text(row.key) }]
      : [];
  });
}

/** @param {number} key */
const functionButton = (key) => nameButton("function", IDS.function[key], DATA.functions.items[key]);

/** @param {number} key */
function lineLabel(key) {
  const line = DATA.lines.items[key];
  return line ? html("span", { "data-tip": line }, withoutFolder(line)) : null;
}

/**
 * The sampled lines in the order of the source, with the lines around them if the page has their text.
 * @param {Row[]} sampled
 */
function inSourceOrder(sampled) {
  /** @type {Map<string, LineRow>} */
  const rows = new Map();
  for (const row of sampled) {
    const [, file, number] = /^(.*):(\d+)$/s.exec(DATA.lines.items[row.key] ?? "") ?? [];
    if (file === undefined) continue;
    for (let near = Number(number) - CONTEXT_LINES; near <= Number(number) + CONTEXT_LINES; near++) {
      const isText = DATA.sources[file]?.lines?.[near] !== undefined && !rows.has(`${file}:${near}`);
      if (isText) rows.set(`${file}:${near}`, { key: NONE, sums: new Sums(), file, number: near });
    }
    rows.set(`${file}:${number}`, { ...row, file, number: Number(number) });
  }
  const ordered = [...rows.values()].sort((a, b) => a.file.localeCompare(b.file) || a.number - b.number);
  return ordered.map((row, at) => ({ ...row, follows: ordered[at - 1]?.number === row.number - 1 }));
}

/**
 * @param {Row[]} rows
 * @param {Sums} total
 */
function omission(rows, total) {
  const left = total.samples - Sums.of(rows.map((row) => row.sums)).samples;
  return (
    left > 0 &&
    note(`Left out: ${count(left)} of its ${count(total.samples)} samples, at lines that are cheap or unknown.`)
  );
}

/** @param {Narrowing} narrowing */
function annotatedLines(narrowing) {
  const { rows, total } = rankedRows(groupBy(TABLES.code, narrowing, ofCode("line")));
  const notable = rows.filter(({ sums }) => sums.cost >= MIN_OPENED_SHARE * total.cost);
  const context = inSourceOrder(notable);
  // A cheap line that is shown as context keeps its figures.
  const known = new Map(rows.map((row) => [DATA.lines.items[row.key], row]));
  const lines = context.map((row) => ({ ...row, ...known.get(`${row.file}:${row.number}`) }));
  if (lines.length === 0) return [note("Its source lines are unknown. They come from debug information.")];
  const files = [...new Set(lines.map(({ file }) => file))];
  const tables = files.flatMap((file) =>
    fileLines(
      narrowing,
      file,
      lines.filter((line) => line.file === file),
      total,
    ),
  );
  return [...tables, omission(lines, total)];
}

/**
 * @param {Narrowing} narrowing
 * @param {string} file
 * @param {LineRow[]} lines
 * @param {Sums} total
 */
function fileLines(narrowing, file, lines, total) {
  const { lines: texts, warning } = DATA.sources[file] ?? {};
  const indents = lines.map(({ number }) => texts?.[number]?.search(/\S/) ?? NONE).filter((indent) => indent !== NONE);
  const indent = Math.min(...indents);
  /** @type {import("./table.js").Column<LineRow>[]} */
  const text = [
    { head: "Source", kind: "name", cell: ({ number }) => html("pre", {}, texts?.[number]?.slice(indent)) },
  ];
  /** @type {typeof text} */
  const columns = [
    { head: "Line", kind: "line-number", cell: ({ number }) => String(number) },
    ...(texts ? text : []),
    ...costColumns(total).filter(({ head }) => !texts || head !== "Load share"),
    ...accessColumns(narrowing, ofCode("line"), texts ? ["Pattern"] : ["Pattern", "Field", "Object"]),
  ];
  const classOf = (/** @type {LineRow} */ row) => Boolean(texts) && (row.follows ? "source" : "source gap");
  return [
    html("p", { class: "file" }, file),
    warning && note(warning),
    table({ id: "annotated", noun: "lines", most: lines.length, rows: lines, classOf, columns }),
  ];
}

/** @param {Narrowing} narrowing */
function annotatedInstructions(narrowing) {
  const { items } = DATA.instructions;
  const { rows, total } = rankedRows(groupBy(TABLES.code, narrowing, ofCode("instruction")));
  const known = rows.filter(({ key }) => items[key].address);
  const lines = groupByTwo(TABLES.code, narrowing, ofCode("instruction"), ofCode("line"));
  /** @type {RowColumn[]} */
  const columns = [
    { head: "Instruction", kind: "name", cell: ({ key }) => items[key].disassembly ?? "not decoded" },
    {
      head: "At",
      kind: "words",
      cell: ({ key }) => items[key].address,
      order: ({ key }) => Number(items[key].address?.split("+").at(-1)),
    },
    { head: "Line", kind: "words", cell: ({ key }) => lineLabel(byCost(lines.get(key))[0][0]) },
    ...costColumns(total).filter(({ head }) => head !== "Load share"),
    ...accessColumns(narrowing, ofCode("instruction"), ["Pattern", "Field"]),
  ];
  return known.length === 0 ? [] : [table({ id: "instructions", noun: "instructions", most: 5, columns, rows: known })];
}

/** @param {Narrowing} all */
export function functionsView(all) {
  const narrowing = all.without("function");
  const { rows, rest, total } = rankedRows(groupBy(TABLES.code, narrowing, ofScope("function")));
  const { items } = DATA.functions;
  /** @type {RowColumn[]} */
  const columns = [
    {
      head: "Function",
      kind: "name",
      cell: ({ key }) => (key === NONE ? unlisted(DATA.functions, "function") : functionButton(key)),
      order: ({ key }) => items[key].short,
    },
    ...costColumns(total),
    ...accessColumns(narrowing, ofScope("function"), ["Pattern"]),
    { head: "Module", kind: "words", cell: ({ key }) => items[key]?.module, order: ({ key }) => items[key].module },
  ];
  const chosen = chosenIndex("function");
  const inside = () => [
    items[chosen].name !== items[chosen].short && html("p", { class: "whole-name" }, items[chosen].name),
    ...annotatedLines(all),
    ...annotatedInstructions(all),
  ];
  return [
    table({ id: "functions", noun: "functions", columns, rows, rest, isChosen: ({ key }) => key === chosen, inside }),
    command("report FILE --by function,module", narrowing),
  ];
}

/** @param {Narrowing} narrowing */
export function linesView(narrowing) {
  const { rows, rest, total } = rankedRows(groupBy(TABLES.code, narrowing, ofCode("line")));
  const functions = groupByTwo(TABLES.code, narrowing, ofCode("line"), ofScope("function"));
  const functionAt = (/** @type {number} */ line) => {
    const [[key]] = byCost(functions.get(line));
    return Boolean(DATA.lines.items[line]) && key !== NONE && functionButton(key);
  };
  /** @type {RowColumn[]} */
  const columns = [
    {
      head: "Line",
      kind: "name",
      cell: ({ key }) => (key === NONE ? unlisted(DATA.lines, "line") : (lineLabel(key) ?? html("i", {}, "unknown"))),
      order: ({ key }) => DATA.lines.items[key] ?? "",
    },
    { head: "Function", kind: "name", cell: ({ key }) => functionAt(key) },
    ...costColumns(total),
    ...accessColumns(narrowing, ofCode("line"), ["Pattern", "Field"]),
  ];
  return [
    table({ id: "lines", noun: "source lines", columns, rows, rest }),
    command("report FILE --by source-line", narrowing),
  ];
}
