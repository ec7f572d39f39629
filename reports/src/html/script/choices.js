// What the reader has chosen. The URL's fragment is the only place where that is kept, so a view has a link, and Back
// and Forward work. Its parameters are in the order in which they were chosen.

import { DATA, NONE, SCOPES, STEPS } from "./data.js";
import { cellName, nodeId, seconds, shortSeconds } from "./format.js";

/**
 * One way in which the samples are narrowed.
 * @typedef {object} Choice
 * @property {string} kind Its parameter in the URL.
 * @property {string} label
 * @property {string[]} terms The same for `--where`.
 * @property {(scope: number) => boolean} keeps
 */

/**
 * Names for the URL. Of several that read the same, the later ones get a number.
 * @param {string[]} names
 */
function distinct(names) {
  /** @type {Map<string, number>} */
  const seen = new Map();
  return names.map((name) => {
    const number = (seen.get(name) ?? 0) + 1;
    seen.set(name, number);
    return number === 1 ? name : `${name}~${number}`;
  });
}

/** What the URL calls each item of a list. A type or a contended line is only opened, and narrows nothing. */
export const IDS = {
  object: distinct(DATA.objects.items.map(({ name }) => name ?? "unknown")),
  function: distinct(DATA.functions.items.map(({ name, module }) => name ?? `[${module ?? "unknown"}]`)),
  type: distinct(DATA.types.items.map((type) => type?.name ?? "unknown")),
  line: distinct(DATA.contended.items.map(({ address }) => address)),
};

const parameters = () => new URLSearchParams(location.hash.slice(1));

/**
 * The index of the chosen item of a list, or NONE.
 * @param {keyof typeof IDS} kind
 */
export const chosenIndex = (kind) => IDS[kind].indexOf(parameters().get(kind) ?? "");

/**
 * @param {string} kind
 * @param {string} value
 */
export const isChosen = (kind, value) => parameters().get(kind) === value;

/**
 * Sets one choice, or with null drops it, and keeps the others.
 * @param {string} kind
 * @param {string | null} value
 */
export function choose(kind, value) {
  const next = parameters();
  next.delete(kind);
  if (value !== null) next.append(kind, value);
  visit(next);
}

export const dropAllChoices = () => visit(new URLSearchParams());

export function dropLastChoice() {
  const last = [...parameters().keys()].at(-1);
  if (last) choose(last, null);
}

/** @param {URLSearchParams} next */
function visit(next) {
  if (String(next) === String(parameters())) return;
  history.pushState(null, "", `#${String(next).replaceAll("%2C", ",").replaceAll("%2F", "/")}`);
  dispatchEvent(new Event("choice"));
}

/**
 * The first chosen step and the one after the last. Times that are not at the edge of a step go to the nearest edge.
 * @returns {[number, number]}
 */
export function chosenSteps() {
  const times = /^([\d.]+)-([\d.]+)$/.exec(parameters().get("time") ?? "");
  if (!times || STEPS === 0) return [0, STEPS];
  const [from, to] = times.slice(1).map((time) => {
    const distances = DATA.edges.map((edge) => Math.abs(edge - Number(time)));
    return Math.max(0, distances.indexOf(Math.min(...distances)));
  });
  const first = Math.min(from, to, STEPS - 1);
  const end = Math.max(from, to, first + 1);
  // A last step can have no length, when the last sample is at its very start.
  return [first, DATA.edges[end] === DATA.edges[STEPS] ? STEPS : end];
}

/**
 * @param {number} first
 * @param {number} end
 */
export function chooseSteps(first, end) {
  const range = [first, end].map((edge) => DATA.edges[edge].toFixed(9).replace(/\.?0+$/, "")).join("-");
  choose("time", first === 0 && end === STEPS ? null : range);
}

/**
 * What the URL calls a cell of the node matrix.
 * @param {number} from
 * @param {number} home
 */
export const cellId = (from, home) => `${nodeId(from)},${nodeId(home)}`;

/** The term for the loads that the node matrix counts. */
export const MATRIX_TERMS = DATA.isBeyondCaches ? ["reach=memory"] : [];

/** @returns {Choice | null} */
function timeChoice() {
  const [first, end] = chosenSteps();
  if (first === 0 && end === STEPS) return null;
  const [from, to] = [DATA.edges[first], DATA.edges[end]];
  return {
    kind: "time",
    label: `${shortSeconds(from)} s to ${shortSeconds(to)} s`,
    terms: [...(first > 0 ? [`time>=${seconds(from)}s`] : []), ...(end < STEPS ? [`time<${seconds(to)}s`] : [])],
    keeps: (scope) => SCOPES.keys.step[scope] >= first && SCOPES.keys.step[scope] < end,
  };
}

/** @returns {Choice | null} */
function cellChoice() {
  const nodes = /^(\d+|unknown),(\d+|unknown)$/.exec(parameters().get("cell") ?? "");
  if (!nodes) return null;
  const [from, home] = nodes.slice(1).map((node) => (node === "unknown" ? NONE : Number(node)));
  const { cpuNode, memoryNode, isCounted } = SCOPES.keys;
  return {
    kind: "cell",
    label: cellName(from, home) + DATA.words.cell,
    terms: [`cpu-node=${nodeId(from)}`, `mem-node=${nodeId(home)}`, ...MATRIX_TERMS],
    keeps: (scope) => cpuNode[scope] === from && memoryNode[scope] === home && isCounted[scope] === 1,
  };
}

/** @returns {Choice | null} */
function objectChoice() {
  const index = chosenIndex("object");
  if (index === NONE) return null;
  const { name, short } = DATA.objects.items[index];
  const keeps = (/** @type {number} */ scope) => SCOPES.keys.object[scope] === index;
  return { kind: "object", label: short, terms: [`object=${name ?? "unknown"}`], keeps };
}

/** @returns {Choice | null} */
function functionChoice() {
  const index = chosenIndex("function");
  if (index === NONE) return null;
  const { name, short, module } = DATA.functions.items[index];
  const keeps = (/** @type {number} */ scope) => SCOPES.keys.function[scope] === index;
  return {
    kind: "function",
    label: short,
    terms: [`function=${name ?? "unknown"}`, `module=${module ?? "unknown"}`],
    keeps,
  };
}

/** The samples that some choices leave. */
export class Narrowing {
  /** @param {Choice[]} choices */
  constructor(choices) {
    this.choices = choices;
    /** 1 for each scope that is kept. */
    this.mask = new Uint8Array(SCOPES.rows).map((_, scope) => Number(choices.every(({ keeps }) => keeps(scope))));
  }

  static current() {
    const order = [...parameters().keys()];
    const choices = [timeChoice(), cellChoice(), objectChoice(), functionChoice()].filter((choice) => choice !== null);
    return new Narrowing(choices.sort((a, b) => order.indexOf(a.kind) - order.indexOf(b.kind)));
  }

  /**
   * The view in which a choice is made is narrowed by all the others, so that its alternatives stay in sight.
   * @param {string} kind
   */
  without(kind) {
    const others = this.choices.filter((choice) => choice.kind !== kind);
    return others.length === this.choices.length ? this : new Narrowing(others);
  }

  get isWhole() {
    return this.choices.length === 0;
  }
}
