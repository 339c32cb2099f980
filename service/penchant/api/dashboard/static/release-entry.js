// Releases as the lines of a list.

import { make, named, words } from "./dom.js";
import { count, moment } from "./format.js";

const CHANGES_LISTED = 3;

/** Of the releases after number `after`. They come oldest first, as the service lists them. */
export const releaseEntries = (releases, after = 0) =>
  releases.flatMap((release, at) =>
    release.number > after ? [entry(release, releases[at - 1])] : [],
  );

function entry({ number, reason, created, policy }, before) {
  const changes = before ? policyChanges(before.policy, policy) : [];
  const more = changes.splice(CHANGES_LISTED).length;
  const details = [...changes, more > 0 && `and ${count(more)} more`].filter(Boolean);
  return make(
    "li",
    make("div", make("div.reason", reason), ...details.map((one) => make("p.quiet", one))),
    make("small", `#${number} · ${moment(created)}`),
  );
}

/** A release's reason says only "policy", which would not tell one admin what another did. */
function policyChanges({ thresholds: oldBars, ...oldRest }, { thresholds, ...rest }) {
  return [
    ...differences(oldBars, thresholds).map(
      ([name, change]) => words`Threshold of ${named(name)} from ${change}`,
    ),
    ...differences(oldRest, rest).map(([name, change]) => `${name} from ${change}`),
  ];
}

function differences(...objects) {
  const [before, after] = objects.map((object) => new Map(Object.entries(object)));
  return [...new Set([...before.keys(), ...after.keys()])]
    .filter((name) => before.get(name) !== after.get(name))
    .map((name) => [name, `${before.get(name) ?? "none"} to ${after.get(name) ?? "none"}`]);
}
