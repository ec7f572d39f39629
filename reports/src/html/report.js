// @ts-check
// Narrows and sorts the tables, and shows tips. Every figure is in the page already.

/**
 * @param {string} selector
 * @param {ParentNode} [within]
 * @returns {HTMLElement[]}
 */
const all = (selector, within = document) => Array.from(within.querySelectorAll(selector));

const [widen] = all("#widen");
const [tip] = all("#tip");
let shownView = "all";

/**
 * Shows each table's body for this view, or for all loads if it has none.
 * @param {string} view
 */
function show(view) {
  shownView = view;
  for (const table of all("table.rows:has([data-view])")) {
    const bodies = all("tbody", table);
    const chosen = bodies.find((body) => body.dataset.view === view) ?? bodies[0];
    for (const body of bodies) body.hidden = body !== chosen;
    const [heading] = all("h2", table.closest("section") ?? table);
    heading.dataset.narrowed = chosen.dataset.name ?? "";
    if (chosen.dataset.name) all("span", widen)[0].textContent = chosen.dataset.name;
  }
  for (const chooser of all("[data-choose]")) chooser.classList.toggle("chosen", chooser.dataset.choose === view);
  widen.hidden = view === "all";
}

/**
 * Orders a table by a column: names from A and figures from the largest, then the other way.
 * @param {HTMLTableCellElement} head
 */
function sortBy(head) {
  const table = head.closest("table");
  if (!table) return;
  const ascends = head.ariaSort ? head.ariaSort === "descending" : head.classList.contains("name");
  for (const other of all("th", table)) other.ariaSort = null;
  head.ariaSort = ascends ? "ascending" : "descending";
  /** @type {(a: HTMLTableRowElement, b: HTMLTableRowElement) => number} */
  const order = (a, b) => {
    const [first, second] = [a.cells[head.cellIndex], b.cells[head.cellIndex]];
    const byNumber = Number(first.dataset.sort) - Number(second.dataset.sort);
    return Number.isNaN(byNumber) ? (first.textContent ?? "").localeCompare(second.textContent ?? "") : byNumber;
  };
  for (const body of table.tBodies) {
    body.append(...[...body.rows].sort((a, b) => (ascends ? order(a, b) : order(b, a))));
  }
}

document.addEventListener("click", ({ target }) => {
  if (!(target instanceof Element)) return;
  const view = target.closest("[data-choose]")?.getAttribute("data-choose");
  const head = target.closest("table.rows th");
  if (view) {
    show(view === shownView ? "all" : view);
    if (shownView !== "all") all("#objects")[0].scrollIntoView();
  } else if (head instanceof HTMLTableCellElement) {
    sortBy(head);
  } else if (widen.contains(target)) {
    show("all");
  }
});

document.addEventListener("keydown", ({ key }) => {
  if (key === "Escape") show("all");
});

// The browser's own tips come late, and remain for readers who run no scripts.
for (const element of all("[title]")) {
  element.dataset.tip = element.title;
  element.removeAttribute("title");
}
for (const title of all("svg title")) {
  title.parentElement?.setAttribute("data-tip", title.textContent ?? "");
  title.remove();
}

document.addEventListener("pointermove", ({ target, clientX, clientY }) => {
  const text = target instanceof Element ? target.closest("[data-tip]")?.getAttribute("data-tip") : null;
  tip.hidden = !text;
  tip.textContent = text ?? "";
  const gap = 14;
  tip.style.left = `${Math.max(0, Math.min(clientX + gap, innerWidth - tip.offsetWidth - 2 * gap))}px`;
  tip.style.top = `${Math.min(clientY + gap, innerHeight - tip.offsetHeight - gap)}px`;
});
