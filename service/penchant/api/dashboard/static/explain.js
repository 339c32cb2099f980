// The box that tries a request. Its answer follows what is typed, and the model as it learns.

import { arrange, button, byId, elided, fill, make, offer, say, write } from "./dom.js";
import { clock, count, percent } from "./format.js";
import { shares } from "./shares.js";

const CHIPS = 8;
const TYPING_MS = 400;
const box = byId("features");
let view;
let asked = {}; // The model, the text that was in the box, and what came of reading it.
let chips = new Map();
let likeliest; // In the model's first reply. It stays the one explained until another is chosen.
let typing;

export function showExplanation(shown) {
  view = shown;
  if (asked.model !== view.model) {
    box.value = view.welcome ? asText(view.welcome.features) : "";
    asked = view.welcome ? parsed(box.value) : {};
    [chips, likeliest] = [new Map(), undefined];
  }
  box.disabled = !asked.model;
  const { body, features = {}, fault } = asked;
  const feed = view.feeds.explanation;
  const latest = body ? view.follow("explanation", "explain", {}, body) : feed.follow(null);
  const reply = feed.isRefused ? null : latest;
  say("try-error", fault ?? (feed.isRefused ? feed.error.message : ""));
  const hasBlanks = reply && Object.values(features).includes(null);
  say("try-hint", hasBlanks ? "null means absent. Put in a value to see its share." : "");
  byId("explanation").hidden = !reply;
  byId("explanation").classList.toggle("stale", box.value !== asked.text);
  if (!reply) return;

  const ranked = Object.entries(reply.probabilities).sort((one, other) => other[1] - one[1]);
  const names = ranked.map(([name]) => name);
  if (!names.includes(likeliest)) [likeliest] = names;
  const category = names.includes(view.explained) ? view.explained : likeliest;
  const listed = ranked.filter(([name], at) => at < CHIPS || name === category);
  arrange(
    byId("probabilities"),
    listed.map((pair) => chip(...pair, category)),
  );
  offer("explained", names, category);
  byId("explained").hidden = names.length <= CHIPS;
  const { softmax } = view.status;
  fill("contributions", [reply, category, body], () => shares(reply, category, features, softmax));
  const source = `Version ${reply.version}, revision ${count(reply.revision)}`;
  say("explained-at", `${source}, at ${clock(feed.received / 1000)}.`);
}

function asText(features) {
  const pairs = Object.entries(features).map((pair) => pair.map((part) => JSON.stringify(part)));
  return `{${pairs.map((pair) => pair.join(": ")).join(", ")}}`;
}

/** The text holds features, or a whole request. It is sent as typed, so numbers keep their digits. */
function parsed(text) {
  const { model } = view;
  try {
    const typed = JSON.parse(text);
    return typed?.features?.constructor === Object
      ? { model, text, body: text, features: typed.features }
      : { model, text, body: `{"features": ${text}}`, features: typed ?? {} };
  } catch (error) {
    return { model, text, fault: `This is not JSON: ${error.message}` };
  }
}

function chip(name, probability, category) {
  if (!chips.has(name)) {
    const made = button(elided(name), () => view.choose({ explained: name }), { title: name });
    made.append(" ", make("span"));
    chips.set(name, made);
  }
  const found = chips.get(name);
  found.ariaPressed = name === category;
  write(found.lastChild, percent(probability));
  return found;
}

function explain() {
  clearTimeout(typing);
  if (!asked.model) return;
  if (box.value === asked.text) view.feeds.explanation.reload();
  asked = parsed(box.value);
  view.draw();
}

byId("explained").onchange = (event) => view.choose({ explained: event.target.value });
byId("try").onsubmit = (event) => {
  event.preventDefault();
  explain();
};
box.onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) explain();
};
box.oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(explain, TYPING_MS);
  byId("explanation").classList.add("stale");
};
