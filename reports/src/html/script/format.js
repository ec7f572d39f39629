// Figures as the command line writes them.

import { NONE } from "./data.js";

const GROUPED = new Intl.NumberFormat("en-US");

/** @param {number | null} number */
export const count = (number) => (number === null ? "–" : GROUPED.format(Math.round(number)));

/**
 * @param {number} number
 * @param {string} noun
 */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number | null} share */
export function percent(share) {
  if (share === null) return "–";
  if (share > 0 && share < 0.0005) return "<0.1%";
  const points = share * 100;
  // Rust rounds an exact tie to the even digit, and toFixed rounds it up. They differ only at .25.
  return `${(points % 1 === 0.25 ? points - 0.05 : points).toFixed(1)}%`;
}

/** @param {number} time In seconds. */
export const seconds = (time) => String(Number(time.toFixed(9)));

/** @param {number} time In seconds. */
export const shortSeconds = (time) => String(Number(time.toFixed(time < 0.1 ? 6 : 3)));

/** @param {number} node */
export const nodeId = (node) => (node === NONE ? "unknown" : String(node));

/**
 * @param {number} from
 * @param {number} home
 */
export const cellName = (from, home) => `CPU node ${nodeId(from)} → memory node ${nodeId(home)}`;

/** @param {string} sourceLine */
export const withoutFolder = (sourceLine) => sourceLine.slice(sourceLine.lastIndexOf("/") + 1);

/** @param {string} word */
export const forShell = (word) => (/^[\w=,./:+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
