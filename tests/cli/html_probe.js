// @ts-check
// Added to a copy of a report. It uses the page as a reader would, and writes what it saw into the title.

/** @param {string} selector */
const texts = (selector) =>
  Array.from(document.querySelectorAll(selector))
    .filter((element) => element.checkVisibility())
    .map((element) => element.textContent);

/** @param {string} selector */
const click = (selector) => document.querySelector(selector)?.dispatchEvent(new MouseEvent("click", { bubbles: true }));

/** The name and the samples of each visible row. */
const tables = () => ({
  objects: texts("#objects tbody td:first-child"),
  functions: texts("#code tbody td:first-child"),
  samples: texts(`#objects tbody td:nth-child(${texts("#objects th").indexOf("Samples") + 1})`),
  chosen: texts("#widen span"),
});

addEventListener("load", () => {
  const whole = tables();
  click("#matrix button");
  const cell = tables();
  click("#widen");
  const widened = tables();
  click("#objects tbody button");
  const object = tables();
  click("#widen");
  click("#objects th:nth-child(2) button");
  click("#objects th:nth-child(2) button");
  const sorted = tables();
  document.querySelector("#matrix td")?.dispatchEvent(new PointerEvent("pointermove", { bubbles: true }));
  const requests = performance.getEntriesByType("resource").length;
  const seen = { whole, cell, widened, object, sorted, tip: texts("#tip"), scripts: document.scripts.length, requests };
  // Escaped, so that no character of it is changed when the document is written out.
  document.title = JSON.stringify(seen).replace(/[<>&]/g, (mark) => `\\u00${mark.charCodeAt(0).toString(16)}`);
});
