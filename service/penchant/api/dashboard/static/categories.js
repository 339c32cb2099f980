// The table of each category's figures, which can be searched and sorted.

import { arrange, button, byId, elided, make, say, write } from "./dom.js";
import { alphabetically, count, measure, percent, plain } from "./format.js";
import { chooseCategory } from "./quality.js";

const FORMATS = {
  log_loss: measure,
  auc: measure,
  predicted: percent,
  observed: percent,
  examples: count,
  threshold: plain,
};
const FEWEST_SEARCHED = 9;
const [search, body] = [byId("category-search"), byId("category-rows")];
const headings = [...byId("categories").tHead.rows[0].cells];
const rows = new Map();
let view;
let sorted = null; // The heading that the rows are sorted by. Null is the model's own order.

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

export function showCategories(shown) {
  view = shown;
  const { categories, quality, policy } = view.status;
  const [measured, bars] = [quality, policy.thresholds].map((all) => new Map(Object.entries(all)));
  byId("category-finder").hidden = categories.length < FEWEST_SEARCHED;
  const wanted = byId("category-finder").hidden ? "" : folded(search.value.trim());
  const found = categories
    .filter((name) => folded(name).includes(wanted))
    .map((name) => ({ name, ...measured.get(name), threshold: bars.get(name) }));
  if (sorted) found.sort(inOrderOf(sorted.dataset.figure, sorted.ariaSort === "ascending"));
  arrange(body, found.map(rowOf));
  say(
    "category-count",
    `${wanted && `${count(found.length)} of `}${count(categories.length)} categories`,
  );
}

/** Categories that lack the figure come last, either way. */
const inOrderOf = (figure, isAscending) => (one, other) => {
  const [a, b] = [one[figure], other[figure]];
  if (a == null || b == null) return (a == null) - (b == null);
  return (isAscending ? 1 : -1) * (figure === "name" ? alphabetically(a, b) : a - b);
};

function rowOf(category) {
  if (!rows.has(category.name)) rows.set(category.name, newRow(category.name));
  const row = rows.get(category.name);
  const [heading, ...cells] = row.cells;
  heading.firstChild.ariaPressed = category.name === view.category;
  Object.entries(FORMATS).forEach(([figure, format], at) =>
    write(cells[at], format(category[figure])),
  );
  return row;
}

function newRow(name) {
  const toggle = () => chooseCategory(view, view.category === name ? "" : name);
  return make(
    "tr",
    make("th", { scope: "row" }, button(elided(name), toggle, { className: "plain", title: name })),
    ...headings.slice(1).map(({ className }) => make("td", { className })),
  );
}

function redraw() {
  showCategories(view);
  body.closest(".scroll").scrollTop = 0;
}

for (const heading of headings) {
  heading.querySelector("button").onclick = () => {
    const wasAscending = heading.ariaSort === "ascending";
    if (sorted) sorted.ariaSort = null;
    sorted = heading;
    heading.ariaSort = wasAscending ? "descending" : "ascending";
    redraw();
  };
}
search.oninput = redraw;
