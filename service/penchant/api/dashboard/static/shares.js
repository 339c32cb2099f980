// Each feature's share of one category's logit, as bars, and how the logit becomes a probability.

import { make, named, words } from "./dom.js";
import { percent, signed } from "./format.js";

const SHARES_LISTED = 8;

/** The elements that explain `category` in a reply of `explain`. */
export function shares(reply, category, features, isSoftmax) {
  const values = new Map(Object.entries(features));
  const largest = Object.entries(reply.contributions[category]);
  largest.sort((one, other) => Math.abs(other[1]) - Math.abs(one[1]));
  const rest = largest.splice(SHARES_LISTED);
  const rows = [
    ["Baseline", reply.intercepts[category]],
    ...largest.map(([name, share]) => [name, share, values.get(name)]),
    ...(rest.length ? [[`${rest.length} others`, rest.reduce((sum, one) => sum + one[1], 0)]] : []),
  ];
  const logit = signed(reply.logits[category]);
  const outcome = words`${named(category)} gets ${percent(reply.probabilities[category])}`;
  const total = isSoftmax
    ? words`These add up to a logit of ${logit}. A softmax weighs it against the other categories’ logits, and ${outcome}.`
    : words`These add up to a logit of ${logit}, and ${outcome}.`;
  const unknown = reply.unknown_features;
  return [
    make(
      "table",
      { ariaLabel: `Shares of the logit of ${category}` },
      make("tbody", ...bars(rows)),
    ),
    make("p.quiet", total),
    unknown.length > 0 && make("p.quiet", words`Ignored, as never learned: ${listed(unknown)}.`),
  ];
}

const listed = (names) =>
  make("span", ...names.flatMap((name, at) => [at > 0 && ", ", named(String(name))]));

function bars(rows) {
  const sizes = rows.map((row) => row[1]);
  const [low, high] = [Math.min(0, ...sizes), Math.max(0, ...sizes)];
  const width = (size) => `${(100 * size) / (high - low || 1)}%`;
  return rows.map(([name, share, value]) => {
    const style = { marginLeft: width(Math.min(share, 0) - low), width: width(Math.abs(share)) };
    const shown = value != null && make("span.quiet", " ", listed([value].flat()));
    return make(
      "tr",
      make("th", { scope: "row", title: name }, named(name), shown),
      make("td", make(`div.share.${share < 0 ? "second" : "first"}`, { style })),
      make("td.number", signed(share)),
    );
  });
}
