// Loaded into each page that a test opens, to say what a reader sees there.

/** @param {string} selector */
const all = (selector) => Array.from(document.querySelectorAll(selector));

/** @param {string} selector */
function first(selector) {
  const element = document.querySelector(selector);
  if (!(element instanceof HTMLElement)) throw new Error(`nothing is ${selector}`);
  return element;
}

/** The visible elements that hold text themselves. */
const withText = () =>
  all("main *").filter(
    (element) =>
      element.checkVisibility() && [...element.childNodes].some((node) => node instanceof Text && node.data.trim()),
  );

const probe = {
  /** @param {string} selector */
  text: (selector) => first(selector).textContent,

  /** @param {string} selector */
  texts: (selector) => all(selector).map((element) => element.textContent),

  /**
   * A row's `id` is that of the choice that its first cell makes.
   * @param {string} table
   */
  rows: (table) =>
    all(`[data-table="${table}"] > table > tbody > tr:not(.inside, .rest)`).map((row) => ({
      id: row.querySelector("td:first-child [data-choose]")?.getAttribute("data-value"),
      ...Object.fromEntries([...row.children].map((cell) => [cell.getAttribute("data-head"), cell.textContent])),
    })),

  /** @param {string} selector */
  bringIntoSight(selector) {
    first(selector).scrollIntoView({ block: "center" });
    const { left, width, top, height } = first(selector).getClientRects()[0];
    return { left, width, middle: top + height / 2 };
  },

  /** The markup of each view, by its name. */
  views: () => Object.fromEntries(all("[data-view]").map((view) => [view.getAttribute("data-view"), view.innerHTML])),

  /** Text that runs out of the page or out of its cell. */
  cutOff: () =>
    withText()
      .filter((element) => !element.closest(".flames, .bytes"))
      .filter((element) => {
        const limit = (element.closest("td, section") ?? document.documentElement).getBoundingClientRect();
        const range = new Range();
        range.selectNodeContents(element);
        const { left, right } = range.getBoundingClientRect();
        return left < Math.max(0, limit.left) - 1 || right > Math.min(innerWidth, limit.right) + 1;
      })
      .map((element) => element.textContent),

  /** The height on the screen of the smallest text. */
  smallestText: () =>
    Math.min(
      ...withText().map((element) => {
        const range = new Range();
        range.selectNodeContents(element);
        return range.getBoundingClientRect().height;
      }),
    ),

  /** @param {string} selector */
  lightness(selector) {
    const [red, green, blue] = getComputedStyle(first(selector)).backgroundColor.match(/\d+/g)?.map(Number) ?? [];
    return (red + green + blue) / 3 / 255;
  },

  back: () =>
    new Promise((resolve) => {
      addEventListener("popstate", () => resolve(null), { once: true });
      history.back();
    }),
};

Object.assign(globalThis, { probe });
