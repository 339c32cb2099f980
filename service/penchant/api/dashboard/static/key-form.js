// Asks for a key when the service wants one, or no longer takes the one that it had.

import { byId, say } from "./dom.js";
import { key } from "./service.js";

let wasAccepted = false;

export const isAskingForKey = () => !byId("gate").hidden;

export function noteKeyAccepted() {
  wasAccepted = true;
  byId("forget").hidden = !key.get();
}

export function askForKey() {
  const why = wasAccepted ? "This key is no longer accepted." : "This key is not known.";
  say("gate-error", key.get() ? why : "");
  key.forget();
  wasAccepted = false;
  byId("forget").hidden = true;
  byId("gate").hidden = false;
  byId("key").focus();
}

export function onKeyGiven(then) {
  byId("gate").onsubmit = (event) => {
    event.preventDefault();
    key.set(byId("key").value.trim());
    byId("key").value = "";
    byId("gate").hidden = true;
    then();
  };
}

byId("forget").onclick = () => {
  key.forget();
  location.reload();
};
