// The one way in which the page changes anything. A dialog keeps the model and the release that it
// was worded for, whatever the page shows meanwhile, and the service refuses it if that has passed.

import { byId, make, say } from "./dom.js";
import { releaseEntries } from "./release-entry.js";
import { call, pathOf } from "./service.js";

const dialog = byId("dialog");
const [confirm, cancel] = [byId("dialog-confirm"), byId("dialog-cancel")];
let current = null;

/**
 * `word(status, value)` gives, or promises, `{title, text, verb, request}`, where `text` is a list
 * of paragraphs and `request` is `{route, method, body}`, or is left out if there is nothing to do.
 * It may add the `release` that it looked at, if that is not the status's. `value` is that of
 * `field`, an optional input under `label`.
 */
export function ask(view, { word, label, field }) {
  if (dialog.open) return;
  byId("dialog-field").replaceChildren(...(field ? [make("label", label, field)] : []));
  byId("dialog-changes").hidden = true;
  current = new Question(view, word, field);
  current.present({ title: view.model, text: [] });
  current.reword();
  dialog.showModal();
}

export function dismiss() {
  current = null;
  dialog.close();
}

class Question {
  isSending = false;
  #wording = null; // Null while it is being worked out.
  #mayBeDone = false; // It was sent, and no clear answer came.
  #round = 0;

  constructor(view, word, field) {
    Object.assign(this, { view, word, field, status: view.status });
    field?.addEventListener("input", () => this.reword());
  }

  async reword() {
    const own = ++this.#round;
    const isWanted = () => current === this && own === this.#round;
    this.#wording = null;
    this.#show({ progress: "Looking up what this would do…" });
    try {
      const wording = await this.word(this.status, this.field?.value);
      if (isWanted()) this.present(wording);
    } catch (error) {
      if (!isWanted()) return;
      this.present({ title: byId("dialog-title").textContent, text: [] });
      this.#show({ error: error.message });
    }
  }

  present(wording) {
    this.#wording = wording;
    confirm.classList.toggle("danger", Boolean(wording.request?.body?.force));
    byId("dialog-title").replaceChildren(wording.title);
    const paragraphs = wording.text.filter(Boolean).map((paragraph) => make("p", paragraph));
    byId("dialog-text").replaceChildren(...paragraphs);
    say("dialog-confirm", wording.verb ?? "");
    confirm.hidden = !wording.request;
    say("dialog-cancel", wording.request ? "Cancel" : "Close");
    this.#show({});
  }

  async send() {
    if (this.isSending || !this.#wording?.request) return;
    const { request, release = this.status.release } = this.#wording;
    const { route, method, body } = request;
    this.isSending = true;
    byId("dialog-changes").hidden = true;
    this.#show({ progress: "Under way. It can no longer be cancelled." });
    try {
      await call(pathOf(this.status.name, route), { method, body, release }).catch((error) => {
        this.#mayBeDone ||= error.status === 0 || error.status >= 500;
        throw error;
      });
      await this.view.feeds.status.reload();
      if (current === this) dismiss();
    } catch (error) {
      if (error.status === 412) await this.#askAgain(release);
      else this.#fail(error);
    }
  }

  #fail(error) {
    if (current !== this) return;
    this.isSending = false;
    if (error.canBeForced) return this.#offerToForce(error);
    const doubt = " It may have been done. Pressing again is safe: it cannot happen twice.";
    if (this.#mayBeDone) say("dialog-cancel", "Close");
    this.#show({ error: error.message + (this.#mayBeDone ? doubt : "") });
    confirm.focus();
  }

  #offerToForce(refusal) {
    const { verb, request } = this.#wording;
    const forced = { ...request, body: { ...request.body, force: true } };
    this.present({ ...this.#wording, verb: `${verb} anyway`, request: forced });
    this.#show({ error: refusal.message });
    cancel.focus();
  }

  /** Another release came first. If that may be this dialog's own, it offers no second one. */
  async #askAgain(release) {
    const { name } = this.status;
    const releases = await recentReleases(name).catch((error) => this.#fail(error));
    if (!releases) return;
    // From the registry, as a replica's status may lag behind it.
    const { number, arms, policy } = releases.at(-1);
    const [{ version }, trial = null] = arms;
    this.status = { ...this.status, release: number, version, trial, policy };
    if (current !== this) return;
    this.isSending = false;
    this.view.feeds.status.reload();
    const outcome = this.#mayBeDone ? "Nothing more was done" : "Nothing was done";
    say("dialog-changed", `${outcome}, as ${name} has changed since this dialog opened.`);
    byId("dialog-releases").replaceChildren(...releaseEntries(releases, release));
    byId("dialog-changes").hidden = false;
    if (this.#mayBeDone) {
      byId("dialog-field").replaceChildren();
      const text = [
        `Your first attempt may be that change. Version ${this.status.version} serves.`,
      ];
      this.present({ title: `${name} has already changed`, text });
    } else {
      this.reword();
    }
    cancel.focus(); // Enter must not confirm words that were not yet read.
  }

  #show({ progress = "", error = "" }) {
    say("dialog-progress", progress);
    say("dialog-error", error);
    confirm.disabled = this.isSending || !this.#wording;
    cancel.hidden = this.isSending;
    if (this.field) this.field.disabled = this.isSending || this.#mayBeDone;
  }
}

/** The listing reads the whole registry. Where that fails, the current release will do. */
const recentReleases = (name) =>
  call(pathOf(name, "versions")).then(
    ({ releases }) => releases,
    async () => [await call(pathOf(name, "release"))],
  );

dialog.onsubmit = (event) => {
  event.preventDefault();
  current?.send();
};
// The second half of a double click belongs to whatever was under the first.
dialog.addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
cancel.addEventListener("click", (event) => event.detail > 1 || dismiss());
dialog.addEventListener("cancel", (event) => current?.isSending && event.preventDefault());
dialog.onclose = () => {
  if (dialog.open) return;
  if (current?.isSending)
    dialog.showModal(); // Browsers obey a second Escape regardless.
  else current = null;
};
