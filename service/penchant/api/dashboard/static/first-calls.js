// Until a model has learned online: the calls that would teach it, ready for a shell.

import { byId, fill, make, say } from "./dom.js";
import { duration } from "./format.js";
import { key, pathOf } from "./service.js";

const id = `try-${Date.now().toString(36)}`; // An id that comes twice is dropped as a duplicate.
const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function showFirstCalls({ status, welcome }) {
  const isWanted = Boolean(welcome) && !status.learning.examples;
  byId("first-calls").hidden = !isWanted;
  if (!isWanted) return;
  const text = status.window
    ? "Ask what to show, then report a click under the same id. Both are learned when the " +
      `window of ${duration(status.window)} has closed.`
    : "This model has no window, so it refuses clicks. It learns from labelled events, at once.";
  say("first-calls-text", key.get() ? `${text} Set KEY to an API key first.` : text);
  const commands = calls(status, welcome.features).map((one) => curl(status.name, ...one));
  if (!status.window) {
    commands.push(`penchant alter ${status.name} --window 10m  # To learn from clicks too.`);
  }
  fill("commands", commands, () => commands.map((command) => make("pre", command)));
}

function calls({ window, shown, categories }, features) {
  const [first] = categories;
  if (!window) return [["feedback", { features, labels: { [first]: 1 } }]];
  const some = categories.slice(0, 3);
  return [
    ["decide", { id, features, categories: some, top_k: some.length }],
    ["feedback", { id, ...(shown === "reported" && { shown: some }), clicked: [first] }],
  ];
}

function curl(model, route, body) {
  const url = new URL(`v1/models${pathOf(model, route)}`, location.href);
  const header = key.get() ? ' -H "Authorization: Bearer $KEY"' : "";
  return `curl ${quoted(url.origin + url.pathname)}${header} -d ${quoted(JSON.stringify(body))}`;
}
