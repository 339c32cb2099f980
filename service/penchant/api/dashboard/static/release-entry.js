// One release, as a line of a list.

import { make } from "./dom.js";
import { moment } from "./format.js";

export const releaseEntry = ({ number, reason, created }) =>
  make("li", make("div.reason", reason), make("small", `#${number} · ${moment(created)}`));
