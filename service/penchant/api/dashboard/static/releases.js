// The lists of versions and releases, with the buttons that change them.

import { button, byId, fill, make } from "./dom.js";
import { moment } from "./format.js";
import { askPromote, askRollback, askRollbackTo, askShare } from "./questions.js";
import { releaseEntries } from "./release-entry.js";

const TONES = { released: "good", canary: "first", shadow: "first", broken: "bad" };

export function showReleases(view) {
  byId("registry").hidden = !view.admin;
  byId("read-only").hidden = view.welcome?.admin !== false;
  byId("role").hidden = !view.feeds.welcome.error || Boolean(view.welcome);
  const { versions = [], releases = [] } = view.catalogue ?? {};
  fill("versions", versions, () => versions.toReversed().map((one) => versionEntry(view, one)));
  fill("releases", releases, () => releaseEntries(releases).reverse());
  const latest = releases.at(-1); // Without the list, the dialog finds out what can be undone.
  const undoable = !latest || Boolean(latest.previous || latest.arms[1]?.share);
  fill("release-actions", undoable, () => [
    button("Roll back…", () => askRollback(view), { disabled: !undoable }),
    button("To a time…", () => askRollbackTo(view, Date.now() - 600_000), {
      ariaLabel: "Roll back to a time…",
    }),
  ]);
}

function versionEntry(view, { version, state, created, origin }) {
  const action = (verb, ask) =>
    button(`${verb}…`, () => ask(view, version), { ariaLabel: `${verb} version ${version}…` });
  const actions = [action("Try", askShare), action("Promote", askPromote)];
  return make(
    "li",
    make(
      "div",
      make(
        "div.title",
        make("b", `Version ${version}`),
        state && make(`span.pill.${TONES[state]}`, state),
      ),
      make("small", [created && moment(created), origin].filter(Boolean).join(" · ")),
    ),
    !state && make("div.actions", ...actions),
  );
}
