// Log loss, AUC and calibration over time.

import { around, Chart } from "./chart.js";
import { byId, offer, say } from "./dom.js";
import { duration, measure, percent, plain, roundPercent } from "./format.js";
import { learnedIn } from "./overview.js";

const IDLE_SECONDS = 45; // A shorter wait is usual where feedback is sparse.
const loss = new Chart("loss-chart", {
  title: "Log loss over time",
  labels: ["Log loss"],
  format: measure,
  tick: plain,
  range: around,
  allowsLog: true,
});
const auc = new Chart("auc-chart", {
  title: "AUC over time",
  labels: ["AUC"],
  format: measure,
  tick: plain,
  range: (low, high) => [Math.min(low, 0.5), Math.min(high + 0.05, 1)],
});
const calibration = new Chart("calibration-chart", {
  title: "Predicted and observed click rate over time",
  labels: ["Predicted", "Observed"],
  format: percent,
  tick: roundPercent,
  range: around,
  allowsLog: true,
});

export function showQuality(view) {
  const quality = view.history?.quality;
  const {
    times = [],
    log_loss = [],
    auc: aucs = [],
    predicted = [],
    observed = [],
  } = quality ?? {};
  const why = quality && whyEmpty(view.status.learning);
  loss.show(times, [log_loss], why);
  auc.show(times, [aucs], why);
  calibration.show(times, [predicted, observed], why);
  const marks = newLines(view.catalogue?.releases ?? []);
  for (const chart of [loss, auc, calibration]) chart.mark(marks);

  const idle = view.history?.idle_seconds;
  byId("idle").hidden = !(idle > IDLE_SECONDS);
  say("idle", `Last measured ${duration(idle)} ago`);
  offer("category", view.status.categories, view.category, "Mean of all categories");
  byId("category").onchange = (event) => chooseCategory(view, event.target.value);
}

/** Chart a category, or the mean for none. The panels below follow to a category. */
export const chooseCategory = (view, category) =>
  view.choose(category ? { category, tuned: "", explained: "" } : { category, tuned: view.tuned });

function whyEmpty(learning) {
  if (learnedIn(learning)) return `Figures follow in ${duration(learnedIn(learning))}`;
  const isHeldUp = learning.state !== "learning" || learning.waiting_impressions;
  return isHeldUp ? "Nothing learned in this time" : "No feedback in this time";
}

const newLines = (releases) =>
  releases
    .filter((release, at) => at > 0 && release.arms[0].line !== releases[at - 1].arms[0].line)
    .map(({ created, arms }) => ({ at: Date.parse(created) / 1000, label: `v${arms[0].version}` }));
