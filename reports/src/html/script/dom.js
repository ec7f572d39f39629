// Builds elements. Text only ever becomes a text node or an attribute's value, so no name can become markup.

import { isChosen } from "./choices.js";
import { DATA } from "./data.js";
import { forShell } from "./format.js";

/**
 * @typedef {Node | string | null | false | undefined} Child
 * @typedef {Record<string, string | number | boolean | null | undefined>} Attributes
 */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes Those that are null, undefined or false are left out.
 * @param {Child[]} children
 */
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== null && value !== undefined && value !== false) element.setAttribute(name, String(value));
  }
  for (const child of children) if (child) element.append(child);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {Child[]} children */
export const note = (...children) => html("p", { class: "note" }, ...children);

/**
 * The attributes that make an element set a choice, or drop it if it is set. main.js acts on them.
 * @param {string} kind
 * @param {string} value
 */
export const choosing = (kind, value) => ({
  "data-choose": kind,
  "data-value": value,
  "aria-pressed": String(isChosen(kind, value)),
});

/**
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export const button = (attributes, ...children) => html("button", { type: "button", ...attributes }, ...children);

/**
 * How things are shown, such as a table's order. These are no choices, so they stay out of the URL.
 * @type {Map<string, string>}
 */
export const SETTINGS = new Map();

/**
 * The attributes that make an element change a setting.
 * @param {string} name
 * @param {string} value
 */
export const setting = (name, value) => ({ "data-setting": name, "data-value": value });

/**
 * A row of buttons of which one is pressed, and that one's text. The first is the default.
 * @param {string} name
 * @param {string} label
 * @param {string[]} options
 * @returns {[HTMLElement | null, string]}
 */
export function switcher(name, label, options) {
  const current = SETTINGS.get(name) ?? options[0];
  const buttons = options.map((it) => button({ ...setting(name, it), "aria-pressed": String(it === current) }, it));
  return [options.length > 1 ? html("div", { class: "switcher" }, html("span", {}, label), ...buttons) : null, current];
}

/**
 * The command that prints the same figures.
 * @param {string} start
 * @param {import("./choices.js").Narrowing} narrowing
 * @param {string[]} [more] Terms beside those of the choices.
 */
export function command(start, narrowing, more = []) {
  const terms = new Set([...DATA.terms, ...narrowing.choices.flatMap((choice) => choice.terms), ...more]);
  const words = [...terms].map((term) => ` --where ${forShell(term)}`);
  return html("p", { class: "command" }, html("code", {}, `memlat ${start}${words.join("")}`));
}
