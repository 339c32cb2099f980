// The threshold control: what a value would select, before it is applied.

import { Chart } from "./chart.js";
import { byId, offer, say } from "./dom.js";
import { percent, plain, roundPercent } from "./format.js";
import { askThreshold, DEFAULT_THRESHOLD, thresholdOf, withoutThreshold } from "./questions.js";

const STEPS = 200;
const AXIS_ENDS = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1];
const SERIES = ["precision", "recall", "selected", "precision_low", "precision_high"];

const chart = new Chart("threshold-chart", {
  title: "Precision, recall and share selected at each threshold",
  labels: ["Precision", "Recall", "Selected"],
  format: percent,
  tick: roundPercent,
  xTick: plain,
  range: () => [0, 1],
  estimateRange: (_, high) => [0, Math.min(high * 1.4, 1) || 1],
});
const [slider, field] = [byId("slider"), byId("bar")];
let view;
let curve;
let drafted; // What the field was filled for. It keeps what is typed until that changes.

export function showThreshold(shown) {
  view = shown;
  curve = view.follow("curve", "thresholds", { category: view.tuned });
  const { categories, policy } = view.status;
  const inForce = thresholdOf(view.status, view.tuned);
  offer("threshold-category", categories, view.tuned);
  const subject = JSON.stringify([view.model, view.tuned, inForce]);
  if (drafted !== subject) field.value = inForce ?? (policy.top_k ? 0 : DEFAULT_THRESHOLD);
  drafted = subject;

  if (!slider.matches(":active")) fitSlider();
  const x = Array.from({ length: STEPS + 1 }, (_, step) => (step * slider.max) / STEPS);
  const series = SERIES.map((name) => x.map((bar) => read(name, bar)));
  chart.show(x, series, curve && "No labels for this category yet");

  byId("apply").disabled = byId("remove").disabled = !view.admin;
  byId("remove").hidden = inForce == null;
  const unset = `None is set, so it ${withoutThreshold(policy)}.`;
  say("in-force", inForce == null ? unset : `${plain(inForce)} is in force.`);
  preview();
}

/** It ends where next to nothing is selected, but does not follow each wobble of that point. */
function fitSlider() {
  const highest = curve?.thresholds[curve.selected.findIndex((share) => share < 0.003)] ?? 1;
  if (highest > slider.max || highest < slider.max / 2) {
    slider.max = AXIS_ENDS.find((end) => end >= highest);
  }
  slider.step = slider.max / STEPS;
  slider.value = field.value;
}

/** The curve's value at a threshold, between its two nearest. */
function read(name, bar) {
  if (!curve || bar == null) return null;
  const { thresholds, [name]: values } = curve;
  const next = thresholds.findIndex((threshold) => threshold > bar);
  if (next <= 0) return values.at(next) ?? null;
  const [before, after] = [values[next - 1], values[next]];
  const way = (bar - thresholds[next - 1]) / (thresholds[next] - thresholds[next - 1]);
  return before == null ? null : before + ((after ?? before) - before) * way;
}

function preview() {
  const bar = field.validity.valid ? field.valueAsNumber : null;
  const selected = read("selected", bar);
  say("selected", percent(selected));
  for (const name of ["precision", "recall"]) {
    const [figure, low, high] = ["", "_low", "_high"].map((end) => read(name + end, bar));
    const whyNone = selected == null ? "" : "too few labels";
    say(name, percent(figure));
    say(`${name}-interval`, figure == null ? whyNone : `${percent(low)} to ${percent(high)}`);
  }
  chart.mark(bar == null ? [] : [{ at: bar }]);
  say("threshold-note", caveats(bar).filter(Boolean).join(" "));
}

function caveats(bar) {
  const { policy, trial } = view.status;
  const guessed = read("precision", bar) != null && read("unlabelled", bar);
  return [
    guessed > 0.1 &&
      `${percent(guessed)} of these have no labels, so predictions stand in for their clicks.`,
    policy.top_k && `The policy then keeps the best ${policy.top_k} of each request.`,
    trial && Object.hasOwn(trial.thresholds, view.tuned) && "The trial keeps its own threshold.",
  ];
}

function onEdit(source, other) {
  source.addEventListener("input", () => {
    other.value = source.value;
    preview();
  });
}
onEdit(slider, field);
onEdit(field, slider);

byId("threshold-category").onchange = (event) => view.choose({ tuned: event.target.value });
byId("remove").onclick = () => askThreshold(view, view.tuned, null);
byId("threshold").onsubmit = (event) => {
  event.preventDefault();
  askThreshold(view, view.tuned, field.valueAsNumber);
};
