// The frame of a chart. Shapes are SVG that stretches to any size, and labels are HTML, so they keep their size on a
// phone and on paper.

import { html, svg } from "./dom.js";

/** @typedef {{ at: number, label: string }} Tick A place from 0 to 1 along an axis. */

/**
 * Round values from `low` to `high`, about as many as `wanted` or fewer.
 * @param {number} low
 * @param {number} high
 * @param {number} wanted
 */
export function roundValues(low, high, wanted) {
  const least = (high - low) / wanted;
  if (!(least > 0)) return [low];
  const decade = 10 ** Math.floor(Math.log10(least));
  const step = ([1, 2, 5].find((digit) => digit * decade >= least) ?? 10) * decade;
  const first = Math.ceil(low / step - 1e-9);
  const length = Math.floor(high / step + 1e-9) - first + 1;
  return Array.from({ length }, (_, index) => Number(((first + index) * step).toPrecision(12)));
}

/**
 * @param {number} low
 * @param {number} high
 * @param {number} wanted
 * @param {(value: number) => string} label
 * @returns {Tick[]}
 */
export const linearTicks = (low, high, wanted, label) =>
  roundValues(low, high, wanted).map((value) => ({ at: (value - low) / (high - low || 1), label: label(value) }));

/** @param {number} share */
export const tickPercent = (share) => `${Number((share * 100).toPrecision(6))}%`;

/** The width and the height of every chart's drawing, in its own units. */
export const SIDE = 1000;

/**
 * A rectangle as part of a path. Each edge is from 0 to 1, and heights are from the bottom.
 * @param {number} left
 * @param {number} right
 * @param {number} bottom
 * @param {number} top
 */
export function box(left, right, bottom, top) {
  const [x0, x1, y0, y1] = [left, right, 1 - bottom, 1 - top].map((edge) => (edge * SIDE).toFixed(1));
  return `M${x0} ${y0}V${y1}H${x1}V${y0}Z`;
}

/**
 * An area of full height that shows a tip.
 * @param {number} left
 * @param {number} right
 * @param {(string | false)[]} lines
 */
export const tipArea = (left, right, lines) =>
  svg("path", { class: "hover", d: box(left, right, 0, 1), "data-tip": lines.filter(Boolean).join("\n") });

/** @param {Element[]} shapes */
export const drawing = (shapes) =>
  svg("svg", { viewBox: `0 0 ${SIDE} ${SIDE}`, preserveAspectRatio: "none", "aria-hidden": "true" }, ...shapes);

/**
 * @param {{ title: import("./dom.js").Child, height: number, x: Tick[], y: Tick[], shapes: Element[] }} chart
 */
export function plot({ title, height, x, y, shapes }) {
  const grid = y.map(({ at, label }) =>
    html("div", { class: "y", style: `bottom:${at * 100}%` }, html("span", {}, label)),
  );
  const ticks = x.map(({ at, label }) => html("span", { class: "x", style: `left:${at * 100}%` }, label));
  const area = html("div", { class: "area", style: `height:${height}px` }, ...grid, drawing(shapes), ...ticks);
  return html("figure", { class: x.length > 0 ? "plot with-axis" : "plot" }, html("figcaption", {}, title), area);
}

/** @typedef {{ name: string, colour: string, values: number[] }} Layer A figure for each bar. */

/**
 * Layers of bars on top of each other, and the axis that holds them.
 * @param {Layer[]} layers
 * @param {number[]} edges Of the bars, from 0 to 1.
 */
export function stackedBars(layers, edges) {
  const heights = edges.slice(1).map((_, bar) => layers.reduce((sum, layer) => sum + layer.values[bar], 0));
  const top = Math.max(...heights) * 1.04 || 1;
  const reached = heights.map(() => 0);
  const shapes = layers.map(({ colour, values }) => {
    const boxes = values.map((value, bar) => {
      reached[bar] += value;
      return value > 0 ? box(edges[bar], edges[bar + 1], (reached[bar] - value) / top, reached[bar] / top) : "";
    });
    return svg("path", { d: boxes.join(""), style: `fill:var(--${colour})` });
  });
  return { shapes, y: linearTicks(0, top, 4, tickPercent) };
}

/** @param {{ name: string, colour: string }[]} keys */
export const legend = (keys) =>
  html(
    "ul",
    { class: "keys" },
    ...keys.map(({ name, colour }) => html("li", { style: `--colour:var(--${colour})` }, name)),
  );

/** How many colours `series-N` there are. */
export const SERIES_COLOURS = 6;
