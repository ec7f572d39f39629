// Adds up the rows that a narrowing leaves. The figures mean what those of the same name in query/sums.rs mean.

import { DATA, NONE, SCOPES, TABLES } from "./data.js";

/**
 * @typedef {import("./data.js").Table} Table
 * @typedef {import("./choices.js").Narrowing} Narrowing
 */

const THIN_SAMPLES = 20;

export class Sums {
  samples = 0;
  weight = 0;
  /** The weight of the samples that have no latency. */
  unmeasured = 0;
  /** The latencies, each times its sample's weight. */
  latency = 0;

  /** @param {Sums} other */
  add(other) {
    this.samples += other.samples;
    this.weight += other.weight;
    this.unmeasured += other.unmeasured;
    this.latency += other.latency;
    return this;
  }

  /** @param {Iterable<Sums>} parts */
  static of(parts) {
    return [...parts].reduce((sums, part) => sums.add(part), new Sums());
  }

  get cost() {
    return DATA.hasLatency ? this.latency : this.weight;
  }

  get mean() {
    return this.latency > 0 ? this.latency / (this.weight - this.unmeasured) : null;
  }

  get isThin() {
    return this.samples < THIN_SAMPLES;
  }

  /** @param {Sums} total */
  share(total) {
    return total.weight > 0 ? this.weight / total.weight : null;
  }

  /** @param {Sums} total */
  costShare(total) {
    return this.cost > 0 ? this.cost / total.cost : null;
  }
}

/**
 * The sums of each value of `keyOf`. A row whose key is null is left out.
 * @template K
 * @param {Table} table
 * @param {Narrowing} narrowing
 * @param {(row: number, scope: number) => K | null} keyOf
 */
export function groupBy(table, narrowing, keyOf) {
  /** @type {Map<K, Sums>} */
  const groups = new Map();
  const { samples, weight, unmeasured, latency } = table.sums;
  for (let row = 0; row < table.rows; row++) {
    const scope = table.keys.scope[row];
    const key = narrowing.mask[scope] ? keyOf(row, scope) : null;
    if (key === null) continue;
    const sums = groups.get(key) ?? new Sums();
    groups.set(key, sums);
    sums.samples += samples[row];
    sums.weight += weight[row];
    sums.unmeasured += unmeasured[row];
    sums.latency += latency[row];
  }
  return groups;
}

/** Above any key, so that two fit one number. */
const KEY_LIMIT = 2 ** 20;

/**
 * The same by two keys: for each value of the first, the sums of each value of the second.
 * @param {Table} table
 * @param {Narrowing} narrowing
 * @param {(row: number, scope: number) => number | null} outerOf
 * @param {(row: number, scope: number) => number | null} innerOf
 */
export function groupByTwo(table, narrowing, outerOf, innerOf) {
  const flat = groupBy(table, narrowing, (row, scope) => {
    const outer = outerOf(row, scope);
    const inner = innerOf(row, scope);
    return outer === null || inner === null ? null : (outer - NONE) * KEY_LIMIT + (inner - NONE);
  });
  /** @type {Map<number, Map<number, Sums>>} */
  const groups = new Map();
  for (const [key, sums] of flat) {
    const outer = Math.floor(key / KEY_LIMIT) + NONE;
    groups.set(outer, (groups.get(outer) ?? new Map()).set((key % KEY_LIMIT) + NONE, sums));
  }
  return groups;
}

/**
 * Reads a key of a row's scope, for `groupBy`.
 * @param {string} key
 * @returns {(row: number, scope: number) => number}
 */
export function ofScope(key) {
  const column = SCOPES.keys[key];
  return (_, scope) => column[scope];
}

/**
 * Reads a key of a row itself, for `groupBy`.
 * @param {Table} table
 * @param {string} key
 * @returns {(row: number) => number}
 */
export function ofRow(table, key) {
  const column = table.keys[key];
  return (row) => column[row];
}

/** @param {Narrowing} narrowing */
export const allLoads = (narrowing) => Sums.of(groupBy(TABLES.code, narrowing, () => 0).values());

/**
 * Groups from the costliest down.
 * @param {Map<number, Sums> | undefined} groups
 */
export const byCost = (groups) => [...(groups ?? [])].sort((a, b) => b[1].cost - a[1].cost || a[0] - b[0]);

/** How far a load went. The first two are the values of a scope's `isRemote`. */
export const DISTANCE = { local: 0, remote: 1, unknown: 2, cached: 3 };

/**
 * @param {number} _row
 * @param {number} scope
 */
export function distanceOf(_row, scope) {
  if (!SCOPES.keys.isCounted[scope]) return DISTANCE.cached;
  return SCOPES.keys.isRemote[scope] === NONE ? DISTANCE.unknown : SCOPES.keys.isRemote[scope];
}

/**
 * As `Traffic::remote_share`.
 * @param {Map<number, Sums>} byDistance
 */
export function remoteShare(byDistance) {
  const weight = (/** @type {number} */ distance) => byDistance.get(distance)?.weight ?? 0;
  const placed = weight(DISTANCE.local) + weight(DISTANCE.remote);
  return placed > 0 && placed >= weight(DISTANCE.unknown) ? weight(DISTANCE.remote) / placed : null;
}

/**
 * As `Verdicts::estimate`, as a share of all the time that is given.
 * @param {Map<number, Sums>} byVerdict
 */
export function memoryBound(byVerdict) {
  /** @type {Record<string, number>} */
  const time = { yes: 0, no: 0, maybe: 0, blind: 0 };
  for (const [verdict, sums] of byVerdict) time[DATA.enums.verdict[verdict]] = sums.weight;
  const all = Sums.of(byVerdict.values()).weight;
  const waiting = time.yes + time.maybe / 2;
  const known = time.yes + time.maybe + time.no;
  return all > 0 ? (waiting + time.blind * (known > 0 ? waiting / known : 0.5)) / all : null;
}
