// Log loss, AUC and calibration: over time, and now for each category.

import { around, Chart } from "./chart.js";
import { button, byId, fill, make, say } from "./dom.js";
import { count, duration, measure, percent, plain, roundPercent } from "./format.js";

const IDLE_SECONDS = 45; // A shorter wait is usual where feedback is sparse.
const waiting = "No feedback in this time";
const loss = new Chart("loss-chart", {
  title: "Log loss over time",
  labels: ["Log loss"],
  format: measure,
  tick: plain,
  range: around,
  waiting,
});
const auc = new Chart("auc-chart", {
  title: "AUC over time",
  labels: ["AUC"],
  format: measure,
  tick: plain,
  range: (low, high) => [Math.min(low, 0.5), Math.min(high + 0.05, 1)],
  waiting,
});
const calibration = new Chart("calibration-chart", {
  title: "Predicted and observed click rate over time",
  labels: ["Predicted", "Observed"],
  format: percent,
  tick: roundPercent,
  range: around,
  waiting,
});

export function showQuality(view) {
  const { times, log_loss, auc: aucs, predicted, observed } = view.history.quality;
  loss.show(times, [log_loss]);
  auc.show(times, [aucs]);
  calibration.show(times, [predicted, observed]);
  const marks = newLines(view.catalogue?.releases ?? []);
  for (const chart of [loss, auc, calibration]) chart.mark(marks);

  const idle = view.history.idle_seconds;
  byId("idle").hidden = !(idle > IDLE_SECONDS);
  say("idle", `Last measured ${duration(idle)} ago`);

  fill("category", view.status.categories, (names) => [
    new Option("Mean of all categories", ""),
    ...names.map((name) => new Option(name, name)),
  ]);
  byId("category").value = view.category;
  showTable(view);
}

const newLines = (releases) =>
  releases
    .filter((release, at) => at > 0 && release.arms[0].line !== releases[at - 1].arms[0].line)
    .map(({ created, arms }) => ({ at: Date.parse(created) / 1000, label: `v${arms[0].version}` }));

function showTable(view) {
  const { categories, quality, policy } = view.status;
  fill("category-rows", categories, (names) => names.map((name) => row(view, name)));
  const [measured, bars] = [quality, policy.thresholds].map((all) => new Map(Object.entries(all)));
  categories.forEach((name, at) => {
    const [heading, ...cells] = byId("category-rows").rows[at].cells;
    const own = measured.get(name) ?? {};
    const texts = [
      measure(own.log_loss),
      measure(own.auc),
      percent(own.predicted),
      percent(own.observed),
      count(own.examples),
      plain(bars.get(name)),
    ];
    heading.firstChild.ariaPressed = name === view.category;
    cells.forEach((cell, column) => (cell.textContent = texts[column]));
  });
}

function row(view, name) {
  const toggle = () => view.choose({ category: view.category === name ? "" : name });
  const cells = ["", "", "", "", "wide", "wide"].map((kind) => make(`td.number.${kind}`));
  return make(
    "tr",
    make("th", { scope: "row" }, button(name, toggle, { className: "plain" })),
    ...cells,
  );
}
