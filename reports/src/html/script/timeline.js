// The run over time, in which a range can be chosen by dragging or from two lists.

import { chooseSteps, chosenSteps } from "./choices.js";
import { DATA, STEPS, TABLES } from "./data.js";
import { html, svg } from "./dom.js";
import { distanceOf, groupByTwo, memoryBound, ofRow, ofScope, remoteShare, Sums } from "./figures.js";
import { count, counted, percent, shortSeconds } from "./format.js";
import { colouring, HAS_NODES } from "./layers.js";
import { legend, linearTicks, plot, SERIES_COLOURS, SIDE, stackedBars, tickPercent, tipArea } from "./plot.js";

/**
 * @typedef {import("./choices.js").Narrowing} Narrowing
 * @typedef {{ title: string, isShare: boolean, series: { name: string, readings: [number, number | null][] }[] }} Panel
 */

const [START, END] = [DATA.edges[0], DATA.edges[STEPS]];
const ALL_STEPS = Array.from({ length: STEPS }, (_, step) => step);
const LONGEST_STEP = Math.max(...ALL_STEPS.map((step) => DATA.edges[step + 1] - DATA.edges[step]));
/** A shorter part of a step is too noisy to be scaled up to a whole one. */
const MIN_COVERAGE = 0.1;

/** @param {number} time */
const placeOf = (time) => (time - START) / (END - START || 1);

/**
 * What makes a step that was recorded only in part comparable with the others.
 * @param {number} step
 */
export const wholeStepFactor = (step) =>
  1 / Math.max(MIN_COVERAGE, (DATA.edges[step + 1] - DATA.edges[step]) / LONGEST_STEP || 1);

/**
 * @param {number} from
 * @param {number} to
 */
export const timeTicks = (from, to) => linearTicks(from, to, 6, (time) => `${shortSeconds(time)} s`);

/**
 * The figures that are drawn as lines under the cost.
 * @param {Narrowing} narrowing
 * @returns {Panel[]}
 */
function linePanels(narrowing) {
  const distances = groupByTwo(TABLES.code, narrowing, ofScope("step"), distanceOf);
  const verdicts = groupByTwo(TABLES.cpuTime, narrowing, ofScope("step"), ofRow(TABLES.cpuTime, "verdict"));
  /** @type {(title: string, isShare: boolean, steps: typeof distances, figure: (parts: Map<number, Sums>) => number | null) => Panel} */
  const panel = (title, isShare, steps, figure) => {
    /** @type {[number, number | null][]} */
    const readings = ALL_STEPS.map((step) => {
      const parts = steps.get(step);
      const isReliable = parts && Sums.of(parts.values()).samples >= 5;
      return [(DATA.edges[step] + DATA.edges[step + 1]) / 2, isReliable ? figure(parts) : null];
    });
    return { title, isShare, series: [{ name: "", readings }] };
  };
  const panels = [
    panel(`Memory-bound share of the ${DATA.words.cpuTime}`, true, verdicts, memoryBound),
    panel("Mean latency, in cycles", false, distances, (parts) => Sums.of(parts.values()).mean),
    ...(HAS_NODES ? [panel("Remote share", true, distances, remoteShare)] : []),
    ...DATA.bandwidth.map((bandwidth) => ({ ...bandwidth, isShare: false })),
  ];
  return panels.filter(({ series }) => series.some(({ readings }) => readings.some(([, value]) => value !== null)));
}

/**
 * @param {Panel} panel
 * @param {boolean} hasAxis
 */
function linePlot({ title, isShare, series }, hasAxis) {
  const top = isShare ? 1 : 1.1 * Math.max(...series.flatMap(({ readings }) => readings.map(([, it]) => it ?? 0))) || 1;
  const keys = series.map(({ name }, index) => ({ name, colour: name ? `series-${index % SERIES_COLOURS}` : "ink" }));
  const shapes = series.map(({ readings }, index) => {
    const points = readings.map(([time, value], at) => {
      if (value === null) return "";
      const point = `${(placeOf(time) * SIDE).toFixed(1)} ${((1 - value / top) * SIDE).toFixed(1)}`;
      // A line of no length shows a reading that has no neighbour.
      return (readings[at - 1]?.[1] ?? null) === null ? `M${point}h0` : `L${point}`;
    });
    return svg("path", { class: "line", d: points.join(""), style: `stroke:var(--${keys[index].colour})` });
  });
  const y = linearTicks(0, top, 2.5, isShare ? tickPercent : count);
  const figure = plot({ title, height: 64, x: hasAxis ? timeTicks(START, END) : [], y, shapes });
  if (series[0].name) figure.append(legend(keys));
  return figure;
}

/**
 * @param {Narrowing} narrowing
 * @param {Panel[]} panels
 */
function costPlot(narrowing, panels) {
  const { control, keys, layerOf } = colouring("timeline", TABLES.code, narrowing);
  const steps = groupByTwo(TABLES.code, narrowing, ofScope("step"), layerOf);
  const totals = ALL_STEPS.map((step) => Sums.of(steps.get(step)?.values() ?? []));
  const total = Sums.of(totals);
  const share = (/** @type {number} */ step, /** @type {number} */ layer) =>
    steps.get(step)?.get(layer)?.costShare(total) ?? 0;
  const layers = keys.map((key, layer) => ({
    ...key,
    values: ALL_STEPS.map((step) => share(step, layer) * wholeStepFactor(step)),
  }));
  const { shapes, y } = stackedBars(layers, DATA.edges.map(placeOf));
  const tips = ALL_STEPS.map((step) => {
    const [from, to] = [DATA.edges[step], DATA.edges[step + 1]];
    const readings = panels
      .filter(({ series }) => !series[0].name)
      .map(({ title, isShare, series }) => {
        const [, value] = series[0].readings[step];
        return value !== null && `${title}: ${isShare ? percent(value) : count(value)}`;
      });
    return tipArea(placeOf(from), placeOf(to), [
      `${shortSeconds(from)} s to ${shortSeconds(to)} s, ${counted(totals[step].samples, "sample")}`,
      ...keys.map(({ name }, layer) => share(step, layer) > 0 && `${percent(share(step, layer))} ${name}`),
      ...readings,
    ]);
  });
  const title = `Share of the ${DATA.words.cost} in each ${shortSeconds(LONGEST_STEP)} s`;
  const figure = plot({ title, height: 150, x: timeTicks(START, END), y, shapes: [...shapes, ...tips] });
  return { control, figure, keys: legend(layers.filter(({ values }) => values.some((value) => value > 0))) };
}

/**
 * Shades what lies outside the chosen steps, and lets the pointer choose others.
 * @param {HTMLElement} charts
 */
function addBrush(charts) {
  const shade = (/** @type {number} */ first, /** @type {number} */ end) => {
    charts.style.setProperty("--from", `${placeOf(DATA.edges[first]) * 100}%`);
    charts.style.setProperty("--to", `${placeOf(DATA.edges[end]) * 100}%`);
  };
  shade(...chosenSteps());
  for (const area of charts.querySelectorAll("div.area")) {
    if (!(area instanceof HTMLElement)) continue;
    const stepAt = (/** @type {PointerEvent} */ { clientX }) => {
      const { left, width } = area.getBoundingClientRect();
      return ALL_STEPS.filter((step) => step > 0 && placeOf(DATA.edges[step]) <= (clientX - left) / width).length;
    };
    /** @type {number | null} */
    let anchor = null;
    /** @type {(step: number, event: PointerEvent) => [number, number]} */
    const range = (step, event) => [Math.min(step, stepAt(event)), Math.max(step, stepAt(event)) + 1];
    area.onpointerdown = (event) => {
      if (event.button !== 0) return;
      anchor = stepAt(event);
      area.setPointerCapture(event.pointerId);
    };
    area.onpointermove = (event) => {
      if (anchor !== null) shade(...range(anchor, event));
    };
    area.onpointerup = (event) => {
      if (anchor !== null) chooseSteps(...range(anchor, event));
      anchor = null;
    };
    area.onpointercancel = () => {
      anchor = null;
      shade(...chosenSteps());
    };
  }
}

/** The same choice for a keyboard or a small screen. */
function rangeLists() {
  const [first, end] = chosenSteps();
  /** @type {(label: string, current: number, skip: number, pick: (edge: number) => void) => HTMLElement} */
  const list = (label, current, skip, pick) => {
    const options = ALL_STEPS.map((step) => step + skip).map((edge) =>
      html("option", { value: edge, selected: edge === current }, `${shortSeconds(DATA.edges[edge])} s`),
    );
    const select = html("select", { "data-focus": label }, ...options);
    select.onchange = () => pick(Number(select.value));
    return html("label", {}, label, select);
  };
  return html(
    "div",
    { class: "range" },
    list("From", first, 0, (edge) => chooseSteps(edge, edge < end ? end : STEPS)),
    list("to", end, 1, (edge) => chooseSteps(edge > first ? first : 0, edge)),
  );
}

/** @param {Narrowing} all */
export function timelineView(all) {
  const narrowing = all.without("time");
  const panels = linePanels(narrowing);
  const { control, figure, keys } = costPlot(narrowing, panels);
  figure.append(keys);
  const lines = panels.map((panel, index) => linePlot(panel, index === panels.length - 1));
  const charts = html("div", { class: "brush" }, figure, ...lines);
  addBrush(charts);
  return [html("div", { class: "controls" }, rangeLists(), control), charts];
}
