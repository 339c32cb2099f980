// Draws the page from its address and its feeds: after each choice, each reply and each second.

import { chosen, keep, linkTo } from "./address.js";
import { showCategories } from "./categories.js";
import { dismiss } from "./dialog.js";
import { byId, fill, make, offer, say } from "./dom.js";
import { showExplanation } from "./explain.js";
import { Feed } from "./feed.js";
import { showFirstCalls } from "./first-calls.js";
import { showFreshness } from "./freshness.js";
import { askForKey, isAskingForKey, noteKeyAccepted, onKeyGiven } from "./key-form.js";
import { showNotices } from "./notices.js";
import { showOverview } from "./overview.js";
import { showQuality } from "./quality.js";
import { showReleases } from "./releases.js";
import { pathOf } from "./service.js";
import { showThreshold } from "./threshold.js";
import { showTrial } from "./trial.js";

const SPANS = ["5m", "1h", "1d"];
const PANELS = [
  showOverview,
  showNotices,
  showFirstCalls,
  showTrial,
  showQuality,
  showCategories,
  showThreshold,
  showExplanation,
  showReleases,
];

const feeds = {
  models: new Feed(2000, draw),
  status: new Feed(2000, draw),
  history: new Feed(2000, draw),
  curve: new Feed(2000, draw),
  explanation: new Feed(4000, draw),
  welcome: new Feed(10_000, draw),
  catalogue: new Feed(10_000, draw), // Listing a registry costs more than the rest together.
};

/** What the panels draw from, and what they can do. It is only read while it has a status. */
const view = {
  feeds,
  draw,
  choose(choices) {
    keep(choices);
    draw();
  },
  /** The latest reply of one of the model's routes, which is asked again after each release. */
  follow(feed, route, query, body) {
    const { model, status } = view;
    return feeds[feed].follow(pathOf(model, route, query), { release: status.release, body });
  },
};

function draw() {
  if (Object.values(feeds).some((feed) => feed.error?.status === 401)) lock();
  if (isAskingForKey()) return;
  const names = feeds.models.follow("")?.models.map(({ name }) => name);
  if (names) noteKeyAccepted();
  if (!chosen().model && names?.length) keep({ model: names[0] });
  const { model } = chosen();
  const status = feeds.status.follow(model ? pathOf(model) : null);
  const isGone = feeds.status.error?.status === 404 || (status && status.name !== model);

  offer("model", names ?? [], model);
  byId("model").hidden = !names?.some((name) => name !== model);
  document.title = model ? `${model} · Penchant` : "Penchant";
  if (status && !isGone) showModel(status);
  else if (model) showAbsence(model, isGone, names ?? []);
  else showOnly(names && "empty");
  showFreshness(feeds, isGone ? null : feeds[model ? "status" : "models"]);
}

function showModel(status) {
  const { category, tuned, explained, span } = chosen();
  const known = (name) => (status.categories.includes(name) ? name : "");
  Object.assign(view, {
    model: status.name,
    status,
    category: known(category),
    tuned: known(tuned) || known(category) || status.categories[0],
    explained: known(explained) || known(category),
    unknown: [...new Set([category, tuned, explained])].filter((name) => name !== known(name)),
    span: SPANS.includes(span) ? span : SPANS[0],
  });
  view.welcome = view.follow("welcome", "welcome");
  view.admin = Boolean(view.welcome?.admin);
  view.history = view.follow("history", "history", { span: view.span, category: view.category });
  view.catalogue = view.admin ? view.follow("catalogue", "versions") : feeds.catalogue.follow(null);
  showOnly("page");
  byId("span").elements[SPANS.indexOf(view.span)].checked = true;
  for (const panel of PANELS) panel(view);
}

function showAbsence(model, isGone, names) {
  const waiting = feeds.status.error ? `“${model}” cannot be shown` : `Loading ${model}…`;
  say("absent-title", isGone ? `There is no model “${model}”` : waiting);
  const others = isGone || feeds.status.error ? names.filter((name) => name !== model) : [];
  fill("other-models", others, () => [
    others.length > 0 && make("span.quiet", "This service has"),
    ...others.map((name) => make("a", { href: linkTo({ model: name }) }, name)),
  ]);
  showOnly("absent");
}

function showOnly(part) {
  for (const id of ["empty", "absent", "page"]) byId(id).hidden = id !== part;
}

function lock() {
  for (const feed of Object.values(feeds)) feed.follow(null);
  dismiss();
  showOnly(null);
  byId("model").hidden = byId("outage").hidden = true;
  askForKey();
}

byId("model").onchange = (event) =>
  view.choose({ model: event.target.value, category: "", tuned: "", explained: "" });
byId("span").onchange = (event) => view.choose({ span: event.target.value });
onKeyGiven(draw);
addEventListener("hashchange", draw);
const drawIfSeen = () => document.hidden || draw();
document.addEventListener("visibilitychange", drawIfSeen);
setInterval(drawIfSeen, 1000);
draw();
