// Draws every view again after each choice, and keeps the reader's place and focus.

import { choose, dropAllChoices, dropLastChoice, IDS, isChosen, Narrowing } from "./choices.js";
import { functionsView, linesView } from "./code.js";
import { DATA, NONE } from "./data.js";
import { button, choosing, SETTINGS } from "./dom.js";
import { flamesView } from "./flames.js";
import { histogramView, levelsView } from "./latency.js";
import { nodesView } from "./nodes.js";
import { addressesView, objectsView } from "./objects.js";
import { choicesView, cpuTimeView, tilesView } from "./overview.js";
import { sharingView } from "./sharing.js";
import { timelineView } from "./timeline.js";
import { typesView } from "./types.js";

/**
 * By the `data-view` of the element that each fills. A page has those that its recording can fill.
 * @type {Record<string, (narrowing: Narrowing) => import("./dom.js").Child[]>}
 */
const VIEWS = {
  tiles: tilesView,
  choices: choicesView,
  timeline: timelineView,
  "cpu-time": cpuTimeView,
  matrix: nodesView,
  objects: objectsView,
  code: functionsView,
  source: linesView,
  types: typesView,
  stacks: flamesView,
  distribution: histogramView,
  levels: levelsView,
  addresses: addressesView,
  lines: sharingView,
};

/**
 * @param {string} selector
 * @param {ParentNode} [within]
 * @returns {HTMLElement[]}
 */
const selectAll = (selector, within = document) => Array.from(within.querySelectorAll(selector));

const [TIP] = selectAll("#tip");

/**
 * What stays the same about a control when its view is drawn again.
 * @param {HTMLElement} control
 */
function identityOf({ dataset }) {
  return dataset.focus ?? [dataset.choose, dataset.setting, dataset.drop, dataset.value].join(" ");
}

/** Returns a function that gives the focus back to the control that has it now, at the same height on the screen. */
function rememberFocus() {
  const focused = document.activeElement;
  const view = focused?.closest("[data-view]");
  if (!(focused instanceof HTMLElement) || !view) return () => {};
  const twins = () => selectAll("button, select", view).filter((it) => identityOf(it) === identityOf(focused));
  const index = twins().indexOf(focused);
  const { top } = focused.getBoundingClientRect();
  return () => {
    const twin = twins()[index] ?? twins()[0];
    // A control that is gone, such as a dropped choice, hands the focus to its neighbour or to the section in sight.
    const inSight = selectAll("section").find((section) => section.getBoundingClientRect().bottom > innerHeight / 3);
    (twin ?? selectAll("button", view)[0] ?? inSight)?.focus({ preventScroll: true });
    if (twin) scrollBy(0, twin.getBoundingClientRect().top - top);
  };
}

/** @param {HTMLElement[]} [views] */
function render(views = selectAll("[data-view]")) {
  const restoreFocus = rememberFocus();
  const narrowing = Narrowing.current();
  for (const view of views) {
    const children = VIEWS[view.dataset.view ?? ""](narrowing);
    view.replaceChildren(...children.flatMap((child) => child || []));
  }
  for (const name of selectAll("#findings [data-choose]")) {
    name.ariaPressed = String(isChosen(name.dataset.choose ?? "", name.dataset.value ?? ""));
  }
  document.body.classList.toggle("narrowed", !narrowing.isWhole);
  TIP.hidden = true;
  restoreFocus();
}

/** Lets the objects and functions that a finding names be chosen there. */
function linkFindings() {
  for (const name of selectAll("#findings code")) {
    for (const kind of /** @type {const} */ (["object", "function"])) {
      const items = kind === "object" ? DATA.objects.items : DATA.functions.items;
      const index = items.findIndex((item) => item.short === name.textContent || item.name === name.textContent);
      if (index !== NONE) name.replaceChildren(button(choosing(kind, IDS[kind][index]), name.textContent));
    }
  }
}

function toggleTheme() {
  const isDark = getComputedStyle(document.documentElement).colorScheme === "dark";
  document.documentElement.dataset.theme = isDark ? "light" : "dark";
}

document.addEventListener("click", (event) => {
  const selector = "[data-choose], [data-setting], [data-drop], nav a, #theme";
  const control = event.target instanceof Element ? event.target.closest(selector) : null;
  if (!(control instanceof HTMLElement || control instanceof SVGElement)) return;
  // Not every browser gives a clicked button the focus.
  control.focus({ preventScroll: true });
  const { choose: kind, setting: name, drop, value = "" } = control.dataset;
  if (kind) {
    choose(kind, isChosen(kind, value) ? null : value);
  } else if (name) {
    SETTINGS.set(name, value);
    render(selectAll("[data-view]").filter((view) => view.contains(control)));
  } else if (drop === "all") {
    dropAllChoices();
  } else if (drop) {
    choose(drop, null);
  } else if (control instanceof HTMLAnchorElement) {
    // Following the link would replace the choices in the URL.
    event.preventDefault();
    const [section] = selectAll(control.hash);
    section.scrollIntoView();
    section.focus({ preventScroll: true });
  } else {
    toggleTheme();
  }
});

document.addEventListener("keydown", ({ key }) => {
  if (key === "Escape") dropLastChoice();
});

document.addEventListener("pointermove", ({ target, clientX, clientY, pointerType }) => {
  const text = target instanceof Element ? target.closest("[data-tip]")?.getAttribute("data-tip") : null;
  TIP.hidden = !text || pointerType === "touch";
  TIP.textContent = text ?? "";
  const gap = 14;
  TIP.style.left = `${Math.max(0, Math.min(clientX + gap, innerWidth - TIP.offsetWidth - 2 * gap))}px`;
  TIP.style.top = `${Math.min(clientY + gap, innerHeight - TIP.offsetHeight - gap)}px`;
});

addEventListener("scroll", () => {
  TIP.hidden = true;
});
addEventListener("choice", () => render());
addEventListener("popstate", () => render());
linkFindings();
render();
