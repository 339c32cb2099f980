// What is wrong: problems, signs of a broken feed, warnings, and names in a link that are not known.

import { button, fill, make, named, words } from "./dom.js";
import { count, moment } from "./format.js";
import { askRollbackTo } from "./questions.js";

const SIGNS = {
  clicks_missing: ["bad", "Clicks are missing"],
  clicks_unmatched: ["bad", "Clicks match no impression"],
  clicks_off: ["bad", "Clicks are far from what was predicted"],
  feature_missing: ["warn", "A feature has gone missing"],
  feature_rescaled: ["warn", "A feature has changed scale"],
  category_unshown: ["warn", "A category is never shown"],
};
const SUBJECTS_LISTED = 3;

export function showNotices(view) {
  const { signs, problems, warnings, name } = view.status;
  fill("notices", [signs, problems, warnings, name, view.admin, view.unknown], () => [
    ...problems.map((text) => notice("bad", "Problem", [make("p", text)])),
    ...Object.entries(Object.groupBy(signs, (sign) => sign.kind)).map(([kind, found]) =>
      signNotice(view, kind, found),
    ),
    ...warnings.map((text) => notice("warn", "Warning", [make("p", text)])),
    ...view.unknown.map((category) =>
      notice("warn", words`${name} has no category “${named(category)}”`, [
        make("p", "The address names it. Each panel says what it shows instead."),
      ]),
    ),
  ]);
}

function signNotice(view, kind, signs) {
  const lines = signs
    .slice(0, SUBJECTS_LISTED)
    .map(({ subject, explanation }) => make("p", make("b", named(subject)), `: ${explanation}`));
  const more = signs.length - lines.length;
  const since = signs.map((sign) => sign.since).sort()[0];
  lines.push(make("small", `${more ? `And ${count(more)} more. ` : ""}Since ${moment(since)}`));
  const wasLearned = ["clicks_off", "clicks_unmatched"].includes(kind) && view.admin;
  const action = wasLearned && button("Roll back to before…", () => askRollbackTo(view, since));
  return notice(...(SIGNS[kind] ?? ["warn", kind]), lines, action);
}

const notice = (tone, title, lines, action) =>
  make(`div.notice.${tone}`, make("div", make("strong", title), ...lines), action);
