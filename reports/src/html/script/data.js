// What the page holds about the recording. data.rs, lists.rs and cells.rs write it.

/**
 * @typedef {{ unit: number, digits: string }} PackedColumn
 * @typedef {{ rows: number, keys: Record<string, PackedColumn>, sums: Record<string, PackedColumn> }} PackedTable
 * @typedef {{ name: string | null, short: string }} Name
 * @typedef {Name & { size: string | null }} DataObject
 * @typedef {Name & { module: string | null }} CodeFunction
 * @typedef {{ path: string, type: string, offset: number, size: number | null, depth: number }} LayoutField
 * @typedef {Name & { size: number | null, layout: LayoutField[], omittedFields: number }} DataType
 * @typedef {{ path: string, label: string }} Field
 * @typedef {{ object: number | null, label: string, size: string, bands: number }} Strip
 * @typedef {{ offset: number, cells: string[] }} Offset
 * @typedef {{ address: string, objects: string, verdict: string, meaning: string,
 *   threads: number, offsets: Offset[] }} ContendedLine
 * @typedef {{ id: number | null, cpus: string | null, memory: string | null }} NumaNode
 * @typedef {{ title: string, series: { name: string, readings: [number, number | null][] }[] }} Bandwidth
 * @typedef {{ whole: string, seconds: number, classes: [string, number][], memoryBound: number,
 *   interval: [number, number] }} CpuTime
 */

/**
 * @template T
 * @typedef {{ items: T[], distinct: number }} List
 */

/**
 * @typedef {object} Data
 * @property {Record<"cost" | "samples" | "cell" | "cpuTime" | "remote", string>} words
 * @property {string[]} terms
 * @property {boolean} hasLatency
 * @property {boolean} hasHomes
 * @property {boolean} isBeyondCaches
 * @property {boolean} seesSnoops
 * @property {number[]} edges
 * @property {NumaNode[]} nodes
 * @property {(number | null)[]} cpuNodes
 * @property {(number | null)[]} memoryNodes
 * @property {Record<string, number[]>} percentiles
 * @property {CpuTime | null} cpuTime
 * @property {Bandwidth[]} bandwidth
 * @property {List<DataObject>} objects
 * @property {List<CodeFunction>} functions
 * @property {List<string | null>} lines
 * @property {List<{ address: string | null, disassembly: string | null }>} instructions
 * @property {List<DataType | null>} types
 * @property {(Field | null)[]} fields
 * @property {(Name & { caller: number | null })[]} calls
 * @property {Strip[]} strips
 * @property {List<ContendedLine>} contended
 * @property {string[]} offsetHeads
 * @property {Record<string, { warning: string | null, lines?: Record<number, string> }>} sources
 * @property {Record<"level" | "pattern" | "class" | "verdict", Record<number, string>>} enums
 * @property {number[]} latencyEdges
 * @property {Record<string, PackedTable>} tables
 */

/** @typedef {{ rows: number, keys: Record<string, Float64Array>, sums: Record<string, Float64Array> }} Table */

/** @type {Data} */
export const DATA = JSON.parse(document.getElementById("data")?.textContent ?? "");

/** The key of what is unknown, or too cheap to be listed. */
export const NONE = -1;

const ALPHABET = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz-_";
const DIGIT_VALUES = Array.from({ length: 128 }, (_, code) => ALPHABET.indexOf(String.fromCharCode(code)));
const BASE = ALPHABET.length / 2;

/**
 * Undoes packed.rs.
 * @param {PackedColumn} column
 * @param {number} rows
 */
function unpack({ unit, digits }, rows) {
  const values = new Float64Array(rows);
  let row = 0;
  let scale = unit;
  for (let at = 0; at < digits.length; at++) {
    const digit = DIGIT_VALUES[digits.charCodeAt(at)];
    values[row] += (digit % BASE) * scale;
    if (digit < BASE) {
      row += 1;
      scale = unit;
    } else {
      scale *= BASE;
    }
  }
  return values;
}

/** @param {string} name */
function unpackTable(name) {
  const packed = DATA.tables[name] ?? { rows: 0, keys: {}, sums: {} };
  /** @type {Table} */
  const table = { rows: packed.rows, keys: {}, sums: {} };
  for (const [key, column] of Object.entries(packed.keys)) {
    table.keys[key] = unpack(column, packed.rows).map((value) => value + NONE);
  }
  for (const sum of ["samples", "weight", "unmeasured", "latency"]) {
    table.sums[sum] = unpack(packed.sums[sum] ?? { unit: 0, digits: "" }, packed.rows);
  }
  // Each row has only the distance from the scope of the row before.
  const scopes = table.keys.scope ?? [];
  for (let row = 1; row < scopes.length; row++) scopes[row] += scopes[row - 1];
  return table;
}

/** Each combination of step, nodes, object and function that has samples. A row of any other table belongs to one. */
export const SCOPES = unpackTable("scopes");

export const TABLES = {
  code: unpackTable("code"),
  levels: unpackTable("levels"),
  latencies: unpackTable("latencies"),
  calls: unpackTable("calls"),
  addresses: unpackTable("addresses"),
  contention: unpackTable("contention"),
  cpuTime: unpackTable("cpuTime"),
};

export const STEPS = Math.max(0, DATA.edges.length - 1);
