// The top of the page: the learner's state in words, what waits to be learned, and the traffic.

import { Chart, fromZero } from "./chart.js";
import { byId, fill, make, say } from "./dom.js";
import { count, counted, duration, sentence, short } from "./format.js";

const STATES = {
  learning: ["good", "Learning"],
  paused: ["warn", "Paused"],
  no_clicks_yet: ["warn", "No clicks yet"],
  clicks_stopped: ["bad", "Clicks stopped"],
  no_learner: ["bad", "No learner"],
  log_unavailable: ["bad", "Log unavailable"],
};
const HALTED = ["paused", "no_learner", "log_unavailable"];
const OUTCOMES = {
  skipped: "Skipped: not shown, or clicks missing",
  unmatched: "Clicks late or with an unknown id",
  duplicate: "Duplicates",
  rejected: "Rejected",
};

const rates = new Chart("rate-chart", {
  title: "Requests and errors a second over time",
  labels: ["Requests", "Errors"],
  format: short,
  range: fromZero,
  shaded: true,
});
const latencies = new Chart("latency-chart", {
  title: "Latency over time",
  labels: ["Median", "99th percentile"],
  format: duration,
  range: fromZero,
});

export function showOverview(view) {
  const { name, version, revision, learning, weights } = view.status;
  const [tone, state] = stateOf(view.status);
  const { isStale } = view.feeds.status;
  say("name", name);
  say("state", isStale ? "Unknown" : state);
  byId("state").className = `pill ${isStale ? "" : tone}`;
  const facts = `Version ${version}, revision ${count(revision)}, ${counted(weights, "weight")}.`;
  say(
    "summary",
    `${facts} ${isStale ? `Last known state: ${state}.` : sentence(learning.explanation)}`,
  );
  showExamples(learning);
  showTraffic(view.history?.traffic);
}

function stateOf({ learning, window }) {
  if (learning.state === "learning" && !window) return ["", "Labelled events only"];
  return STATES[learning.state] ?? ["warn", learning.state];
}

/** How long until the oldest impression is learned, or 0 if that cannot be promised. */
export function learnedIn({ state, waiting_clicks, held_impressions, settles_in_seconds: wait }) {
  const willLearn = state === "learning" || (waiting_clicks && !HALTED.includes(state));
  return willLearn && !held_impressions && wait >= 1 ? wait : 0;
}

function showExamples(learning) {
  const { waiting_impressions: impressions, waiting_clicks: clicks } = learning;
  const [isBehind, isHalted] = [learning.lag_seconds >= 1, HALTED.includes(learning.state)];
  const steady = impressions || clicks || isHalted ? "" : "up to date";
  say("examples", count(learning.examples));
  say("lag", isBehind ? `${duration(learning.lag_seconds)} behind` : steady);
  const [held, wait] = [learning.held_impressions, learnedIn(learning)];
  const lines = [
    (impressions || clicks) &&
      `${counted(impressions, "impression")} and ${counted(clicks, "click")} wait for their window.`,
    wait && `The oldest is learned in ${duration(wait)}.`,
    held && `${count(held)} of the impressions are held back, in case clicks are missing.`,
  ];
  // A halted learner reads no clicks, so its counts of what waits are out of date.
  say("waiting", isHalted ? "Nothing is being learned." : lines.filter(Boolean).join(" "));
  const counts = Object.entries(OUTCOMES).map(([outcome, words]) => [words, learning[outcome]]);
  fill("outcomes", counts, () =>
    counts.map(([words, number]) => make("div", make("dt", words), make("dd", count(number)))),
  );
}

function showTraffic(traffic) {
  const { times = [], requests = [], rows = [], errors = [], p50 = [], p99 = [] } = traffic ?? {};
  say("rate", short(requests.at(-1)));
  say("rate-note", times.length ? `with ${short(rows.at(-1))} rows scored` : "");
  say("latency", duration(p50.at(-1)));
  rates.show(times, [requests, errors], traffic && "Measuring…");
  latencies.show(times, [p50, p99], traffic && "No requests yet");
}
