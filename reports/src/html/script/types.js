// The costliest types. An opened one shows its layout, with the cost of each field.

import { chosenIndex, IDS } from "./choices.js";
import { DATA, NONE, TABLES } from "./data.js";
import { command, html, note } from "./dom.js";
import { groupBy, groupByTwo, ofRow, Sums } from "./figures.js";
import { count, counted, percent } from "./format.js";
import { rankedRows, unlisted } from "./objects.js";
import { costColumns, largestParts, nameButton, table } from "./table.js";

/**
 * @typedef {import("./data.js").DataType} DataType
 * @typedef {import("./data.js").LayoutField & { sums: Sums }} FieldRow
 */

const CACHE_LINE_BYTES = 64;
/** A larger type's cache lines would be a blur. */
const MAX_DRAWN_LINES = 32;

/**
 * The type's bytes from left to right, with the fields that cost something coloured.
 * @param {number} size
 * @param {FieldRow[]} fields
 * @param {Sums} total
 */
function byteMap(size, fields, total) {
  const innermost = fields.filter((field, at) => (fields[at + 1]?.depth ?? 0) <= field.depth);
  const hottest = Math.max(...innermost.map(({ sums }) => sums.cost));
  const parts = innermost.map(({ path, offset, size: bytes, sums }) => {
    const style = `left:${(100 * offset) / size}%;width:${(100 * (bytes ?? 0)) / size}%;--heat:${Math.sqrt(sums.cost / hottest) || 0}`;
    return html(
      "span",
      { style, "data-tip": `${path}\n${percent(sums.costShare(total) ?? 0)}` },
      path.split(".").at(-1),
    );
  });
  const lines = size / CACHE_LINE_BYTES;
  return html("div", { class: "bytes", style: `--lines:${lines > MAX_DRAWN_LINES ? 0.5 : lines}` }, ...parts);
}

/**
 * @param {DataType} type
 * @param {Map<number, Sums>} byField
 */
function layout(type, byField) {
  if (type.layout.length === 0) return [note("The page has no fields for this type.")];
  const total = Sums.of(byField.values());
  const byPath = new Map([...byField].map(([key, sums]) => [DATA.fields[key]?.path, sums]));
  const fields = type.layout.map((field) => ({ ...field, sums: byPath.get(field.path) ?? new Sums() }));
  const elsewhere = total.cost - Sums.of(fields.map((field) => field.sums)).cost;
  const lineOf = (/** @type {FieldRow | undefined} */ field) => Math.floor((field?.offset ?? 0) / CACHE_LINE_BYTES);
  return [
    type.size !== null && type.size > 0 && byteMap(type.size, fields, total),
    table({
      id: "fields",
      noun: "fields",
      most: 40,
      rows: fields,
      classOf: (field) => (lineOf(field) > lineOf(fields[fields.indexOf(field) - 1]) ? "source gap" : "source"),
      columns: [
        {
          head: "Field",
          kind: "name",
          cell: ({ path, depth }) => html("span", { style: `padding-left:${depth}em` }, path),
        },
        { head: "Type", kind: "words", cell: (field) => field.type },
        { head: "Offset", kind: "figure", cell: ({ offset }) => count(offset), order: ({ offset }) => offset },
        { head: "Bytes", kind: "figure", cell: ({ size }) => count(size), order: ({ size }) => size },
        ...costColumns(total),
      ],
    }),
    note(
      `Shares are of the type's own cost. A rule starts each ${CACHE_LINE_BYTES} bytes. `,
      elsewhere > 0 && `${percent(elsewhere / total.cost)} is at no one field. `,
      type.omittedFields > 0 && `${counted(type.omittedFields, "later field")} not shown.`,
    ),
  ];
}

/** @param {import("./choices.js").Narrowing} narrowing */
export function typesView(narrowing) {
  const typeOf = ofRow(TABLES.code, "type");
  const { rows, rest, total } = rankedRows(groupBy(TABLES.code, narrowing, typeOf));
  const fields = groupByTwo(TABLES.code, narrowing, typeOf, ofRow(TABLES.code, "field"));
  const { items } = DATA.types;
  const name = (/** @type {number} */ key) => {
    const type = items[key];
    if (!type) return key === NONE ? unlisted(DATA.types, "type") : html("i", {}, "unknown");
    return type.layout.length > 0 ? nameButton("type", IDS.type[key], type) : type.short;
  };
  /** @type {import("./objects.js").RowColumn[]} */
  const columns = [
    { head: "Type", kind: "name", cell: ({ key }) => name(key), order: ({ key }) => items[key]?.short ?? "" },
    ...costColumns(total),
    {
      head: "Bytes",
      kind: "figure",
      cell: ({ key }) => items[key] && count(items[key].size),
      order: ({ key }) => items[key]?.size ?? null,
    },
    {
      head: "Fields",
      kind: "words",
      cell: ({ key }) => largestParts(fields.get(key), (field) => DATA.fields[field]?.path, 3),
    },
  ];
  const chosen = chosenIndex("type");
  const type = items[chosen];
  const inside = () => (type ? layout(type, fields.get(chosen) ?? new Map()) : []);
  return [
    table({ id: "types", noun: "types", columns, rows, rest, isChosen: ({ key }) => key === chosen, inside }),
    command("report FILE --by type", narrowing),
  ];
}
