// A canary or shadow against the released arm.

import { button, byId, fill, make, say } from "./dom.js";
import { change, count, measure, percent, roundPercent } from "./format.js";
import { askPromote, askShare, askStop } from "./questions.js";

const VERDICTS = {
  better: ["good", "Better"],
  worse: ["bad", "Worse"],
  undecided: ["", "Not clear yet"],
};

export function showTrial(view) {
  const { trial, version } = view.status;
  byId("trial").hidden = !trial;
  if (!trial) return;
  const role = trial.share ? `serves ${roundPercent(trial.share)} of the traffic` : "is a shadow";
  say("trial-title", `Is version ${trial.version} better?`);
  say("trial-summary", `It ${role}, beside version ${version}. Both learn from every example.`);
  fill("trial-actions", [trial.version, view.admin], () =>
    view.admin
      ? [
          button("Change share…", () => askShare(view, trial.version)),
          button("Stop…", () => askStop(view, trial.version)),
          button("Promote…", () => askPromote(view, trial.version), { id: "promote-trial" }),
        ]
      : [],
  );
  const verdicts = [trial.log_loss.verdict, trial.click_rate.verdict];
  const hasWon = verdicts.includes("better") && !verdicts.includes("worse");
  byId("promote-trial")?.classList.toggle("primary", hasWon);
  const [others, own] = trial.impressions.map(count);
  const served = trial.impressions.some(Boolean) || trial.share;
  fill("lifts", [trial, view.status.window], () => [
    lift("Log loss", trial.log_loss, measure, `on the same ${count(trial.labels)} labels`, -1),
    served && view.status.window
      ? lift("Click rate", trial.click_rate, percent, `in ${own} and ${others} impressions`, 1)
      : make("div.lift", make("h3", "Click rate"), make("p.quiet", whyNoClicks(trial))),
  ]);
}

const whyNoClicks = (trial) =>
  trial.share
    ? "This model has no window, so it does not see clicks."
    : "A shadow serves nobody. Give it a share of the traffic to compare clicks.";

function lift(name, found, format, basis, betterWay) {
  const [tone, verdict] = VERDICTS[found.verdict];
  const known = found.change != null;
  const interval = known
    ? `95% interval ${change(found.low)} to ${change(found.high)}`
    : "too little evidence for an interval";
  const ends = ["← Worse", "No change", "Better →"];
  if (betterWay < 0) [ends[0], ends[2]] = ["← Better", "Worse →"];
  return make(
    `div.lift.${tone}`,
    make("div.title", make("h3", name), make("span.pill", verdict)),
    make("p.figure", make("b", change(found.change)), make("span", interval)),
    make("div.interval", { ariaHidden: true }, ...(known ? intervalMarks(found) : [])),
    make("div.ends", { ariaHidden: true }, ...ends.map((end) => make("small", end))),
    make("p.quiet", `${format(found.trial)} against ${format(found.released)}, ${basis}.`),
  );
}

function intervalMarks({ low, high, change }) {
  const reach = 1.25 * Math.max(-low, high, 0.01);
  const place = (value) => `${50 + (50 * value) / reach}%`;
  return [
    make("span.range", { style: { left: place(low), right: place(-high) } }),
    make("span.estimate", { style: { left: place(change) } }),
  ];
}
