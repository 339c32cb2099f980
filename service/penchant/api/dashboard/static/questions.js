// What each dialog says and sends. The words come from the status that the dialog hands over, never
// from the page, which may show another model by the time that they are asked for again.

import { ask } from "./dialog.js";
import { make, named, words } from "./dom.js";
import { count, moment, roundPercent } from "./format.js";
import { call, pathOf } from "./service.js";

export const DEFAULT_THRESHOLD = 0.5;
const RESUMES =
  "It resumes any learning that was kept from an earlier release or trial, and otherwise starts " +
  "from its saved weights.";

export const thresholdOf = ({ policy }, category) =>
  new Map(Object.entries(policy.thresholds)).get(category);

export const withoutThreshold = ({ top_k }) =>
  top_k
    ? "has no bar to pass"
    : `has no bar to pass in requests with top_k, and must exceed ${DEFAULT_THRESHOLD} in others`;

const trialOf = ({ version, share }) =>
  share
    ? `canary of version ${version}, on ${roundPercent(share)} of the traffic,`
    : `shadow of version ${version}`;

const trialEnds = (trial) => trial && `The ${trialOf(trial)} ends, and stops learning.`;

const learningEnds = (version) =>
  `Version ${version} stops serving and learning. What it has learned is kept, to return to.`;

export function askPromote(view, version) {
  function word({ name, trial, version: released }) {
    if (version === released)
      return { title: `Version ${version} of ${name} is released`, text: [] };
    const isOnTrial = trial?.version === version;
    return {
      title: `Promote version ${version} of ${name}?`,
      text: [
        `It will serve all traffic. ${isOnTrial ? "It keeps what it learned on trial." : RESUMES}`,
        learningEnds(released),
        !isOnTrial && trialEnds(trial),
      ],
      verb: "Promote",
      request: { route: "promote", method: "POST", body: { version } },
    };
  }
  ask(view, { word });
}

export function askShare(view, version) {
  function word({ name, trial, version: released }, percent) {
    if (version === released)
      return { title: `Version ${version} of ${name} is released`, text: [] };
    const goesOn = trial?.version === version;
    return {
      title: `${goesOn ? "Change the share of" : "Try"} version ${version} of ${name}?`,
      text: [
        `It learns from every example, beside version ${released}. At 0 it is a shadow, and ` +
          "serves nobody.",
        goesOn ? `It has ${roundPercent(trial.share)} now.` : RESUMES,
        !goesOn && trialEnds(trial),
      ],
      verb: goesOn ? "Change" : "Start",
      request: { route: "canary", method: "PUT", body: { version, share: percent / 100 } },
    };
  }
  const { trial } = view.status;
  const value = trial?.version === version ? Number((100 * trial.share).toPrecision(6)) : 10;
  ask(view, {
    word,
    label: "Percent of the traffic",
    field: make("input", { type: "number", min: 0, max: 99.9, step: "any", required: true, value }),
  });
}

export function askStop(view, version) {
  function word({ name, trial, version: released }) {
    if (trial?.version !== version) {
      return { title: `Version ${version} of ${name} is no longer on trial`, text: [] };
    }
    return {
      title: `Stop the trial of version ${version} of ${name}?`,
      text: [
        `${trialEnds(trial)} What it has learned is kept, should it be tried or promoted again.`,
        `Version ${released} serves all traffic, and goes on learning.`,
      ],
      verb: "Stop",
      request: { route: "canary", method: "DELETE" },
    };
  }
  ask(view, { word });
}

export const askRollback = (view) => ask(view, { word: ({ name }) => wordRollback(name) });

export function askRollbackTo(view, time) {
  const local = new Date(time).toLocaleString("sv").replace(" ", "T"); // The form that the input takes.
  function word({ name }, chosen) {
    if (!chosen) return { title: `Roll ${name} back`, text: ["Choose a time."] };
    return wordRollback(name, new Date(chosen).toISOString());
  }
  ask(view, {
    word,
    label: "Time, in your time zone",
    field: make("input", { type: "datetime-local", step: 1, required: true, value: local }),
  });
}

async function wordRollback(name, to) {
  const plan = await call(pathOf(name, "rollback", { to }));
  const latest = await call(pathOf(name, "release"));
  return {
    title: plan.ends ? `Roll ${name} back to version ${plan.version}?` : `Roll ${name} back?`,
    text: [
      latest.reason.startsWith("rollback") && alreadyRolledBack(latest),
      whatServes(plan),
      to && plan.checkpoint && "That checkpoint is saved under a new version number.",
      plan.later && "Nothing as old as that time is kept, so this checkpoint is from after it.",
      plan.ends && (to ? "What was learned since is no longer served." : learningEnds(plan.ends)),
      trialEnds(plan.trial),
      to && "If a feed is broken, mend it first.",
      to && plan.unlearned_since && stillWaits(plan),
    ],
    verb: "Roll back",
    request: { route: "rollback", method: "POST", body: { to } },
    release: plan.release, // The status lags for as long as the newest release fails to load.
  };
}

/** Someone whose reply was lost may close the dialog or reload the page, and start again. */
const alreadyRolledBack = ({ created }) =>
  make("b.error", `It was already rolled back on ${moment(created)}. This would be another.`);

const stillWaits = ({ unlearned_since }) =>
  `Feedback has waited since ${moment(unlearned_since)}, and will be learned after the rollback. ` +
  "If it is bad, let it be learned first, and roll back then.";

function whatServes({ version, checkpoint, ends }) {
  const serves = `Version ${version} will serve all traffic`;
  if (!ends) return `${serves}, and goes on learning.`;
  if (!checkpoint) return `${serves}, from its saved weights: there is no checkpoint to return to.`;
  const { created, revision } = checkpoint;
  return `${serves}, from its checkpoint of ${moment(created)} (revision ${count(revision)}).`;
}

/** A `value` of null removes the threshold. */
export function askThreshold(view, category, value) {
  function word(status) {
    const { name, categories, policy } = status;
    const subject = words`${named(category)} in ${name}`;
    const before = thresholdOf(status, category) ?? null;
    if (!categories.includes(category)) return { title: words`There is no ${subject}`, text: [] };
    if (before === value) {
      return {
        title: words`The threshold of ${subject} is already ${value ?? "removed"}`,
        text: [],
      };
    }
    const isRemoval = value === null;
    return {
      title: isRemoval
        ? words`Remove the threshold of ${subject}?`
        : words`Set the threshold of ${subject} to ${value}?`,
      text: [
        before === null
          ? `It has none now, so it ${withoutThreshold(policy)}.`
          : `It is ${before} now.`,
        isRemoval && `Without one, it ${withoutThreshold(policy)}.`,
        "Every other category keeps its threshold, or stays without one.",
      ],
      verb: isRemoval ? "Remove" : "Set threshold",
      request: { route: "policy", method: "PATCH", body: { thresholds: { [category]: value } } },
    };
  }
  ask(view, { word });
}
