// The box that tries a request, and shows each feature's share of a category's logit.

import { button, byId, make, say } from "./dom.js";
import { percent, signed } from "./format.js";
import { call } from "./service.js";

const SHARES_LISTED = 8;
let model;

export function offerExample(name, features) {
  model = name;
  const pairs = Object.entries(features).map((pair) => pair.map((part) => JSON.stringify(part)));
  byId("features").value = `{${pairs.map((pair) => pair.join(": ")).join(", ")}}`;
  explain();
}

async function explain() {
  const [asked, text] = [model, byId("features").value];
  try {
    const typed = JSON.parse(text);
    const isWholeRequest = typed?.features?.constructor === Object;
    const reply = await call(
      `/${asked}/explain`,
      "POST",
      isWholeRequest ? text : `{"features": ${text}}`,
    );
    if (asked !== model) return;
    say("try-error", "");
    const features = isWholeRequest ? typed.features : typed;
    const hasBlanks = Object.values(features).includes(null);
    say("try-hint", hasBlanks ? "null means absent. Put in a value to see its share." : "");
    showProbabilities(reply, features);
  } catch (error) {
    say(
      "try-error",
      error instanceof SyntaxError ? `This is not JSON: ${error.message}` : error.message,
    );
    for (const id of ["try-hint", "probabilities", "contributions"]) byId(id).replaceChildren();
  }
}

function showProbabilities(reply, features) {
  const ranked = Object.entries(reply.probabilities).sort((one, other) => other[1] - one[1]);
  const chips = ranked.map(([category, probability]) => {
    const chip = button(category, () => {
      for (const other of chips) other.ariaPressed = other === chip;
      showShares(reply, category, new Map(Object.entries(features)));
    });
    chip.append(" ", make("span", percent(probability)));
    return chip;
  });
  byId("probabilities").replaceChildren(...chips);
  chips[0].click();
}

function showShares(reply, category, values) {
  const shares = Object.entries(reply.contributions[category]);
  shares.sort((one, other) => Math.abs(other[1]) - Math.abs(one[1]));
  const rest = shares.splice(SHARES_LISTED);
  const rows = [
    ["Baseline", reply.intercepts[category]],
    ...shares.map(([name, share]) => [name, share, values.get(name)]),
    ...(rest.length ? [[`${rest.length} others`, rest.reduce((sum, one) => sum + one[1], 0)]] : []),
  ];
  const sizes = rows.map((row) => row[1]);
  const [low, high] = [Math.min(0, ...sizes), Math.max(0, ...sizes)];
  const width = (size) => `${(100 * size) / (high - low || 1)}%`;
  const table = rows.map(([name, share, value]) => {
    const style = { marginLeft: width(Math.min(share, 0) - low), width: width(Math.abs(share)) };
    return make(
      "tr",
      make(
        "th",
        { scope: "row", title: name },
        name,
        value != null && make("span.quiet", ` ${[value].flat().join(", ")}`),
      ),
      make("td", make(`div.share.${share < 0 ? "second" : "first"}`, { style })),
      make("td.number", signed(share)),
    );
  });
  const total = `These add up to a logit of ${signed(reply.logits[category])}`;
  const unknown = reply.unknown_features.join(", ");
  byId("contributions").replaceChildren(
    make("table", { ariaLabel: `Shares of the logit of ${category}` }, make("tbody", ...table)),
    make("p.quiet", `${total}, and ${category} gets ${percent(reply.probabilities[category])}.`),
    make("p.quiet", unknown && `Ignored, as never learned: ${unknown}.`),
  );
}

byId("try").onsubmit = (event) => {
  event.preventDefault();
  explain();
};
byId("features").onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) explain();
};
