// What the colours of a stacked chart stand for.

import { DATA, NONE } from "./data.js";
import { switcher } from "./dom.js";
import { byCost, DISTANCE, distanceOf, groupBy, ofScope } from "./figures.js";
import { SERIES_COLOURS } from "./plot.js";

/**
 * @typedef {object} Colouring
 * @property {HTMLElement | null} control
 * @property {{ name: string, colour: string }[]} keys
 * @property {(row: number, scope: number) => number} layerOf An index into `keys`.
 */

export const HAS_NODES = DATA.hasHomes && DATA.nodes.length > 1;

const DISTANCE_KEYS = Object.assign([], {
  [DISTANCE.local]: { name: "local", colour: "local" },
  [DISTANCE.remote]: { name: "remote", colour: "remote" },
  [DISTANCE.unknown]: { name: "node unknown", colour: "unknown" },
  [DISTANCE.cached]: { name: DATA.hasLatency ? "cache hits" : "cached, or unclear", colour: "cached" },
});

/**
 * By distance, or by the costliest functions or objects of a table, as the reader has set it.
 * @param {string} id Names the setting.
 * @param {import("./data.js").Table} table
 * @param {import("./choices.js").Narrowing} narrowing
 * @returns {Colouring}
 */
export function colouring(id, table, narrowing) {
  const [control, by] = switcher(`${id}.colour`, "Colour by", [
    ...(HAS_NODES ? ["distance"] : []),
    "function",
    "object",
  ]);
  if (by === "distance") return { control, keys: DISTANCE_KEYS, layerOf: distanceOf };
  const items = by === "function" ? DATA.functions.items : DATA.objects.items;
  const keyOf = ofScope(by);
  // Lists are in the order of the whole run's cost, so an item keeps its colour under most choices.
  const listed = byCost(groupBy(table, narrowing, keyOf)).filter(([key]) => key !== NONE);
  const top = listed.slice(0, SERIES_COLOURS).map(([key]) => key);
  const taken = new Set(top.filter((key) => key < SERIES_COLOURS));
  const free = Array.from({ length: SERIES_COLOURS }, (_, colour) => colour).filter((colour) => !taken.has(colour));
  const keys = top.map((key) => ({ name: items[key].short, colour: `series-${taken.has(key) ? key : free.shift()}` }));
  return {
    control,
    keys: [...keys, { name: "others", colour: "cached" }],
    layerOf: (row, scope) => {
      const layer = top.indexOf(keyOf(row, scope));
      return layer === NONE ? top.length : layer;
    },
  };
}
