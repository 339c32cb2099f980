// One route's latest reply, with its age and its error. Each feed fails and recovers on its own.

import { call } from "./service.js";

const RETRY_MS = 2000;
const LATE_MS = 5000; // A reply that takes longer counts as missing.

export class Feed {
  value = null;
  error = null;
  received = 0; // When `value` came.
  #path = null;
  #body;
  #release;
  #asking = null;
  #asked = 0;

  constructor(everyMs, onReply) {
    Object.assign(this, { everyMs, onReply });
  }

  get age() {
    return (Date.now() - this.received) / 1000;
  }

  get isStale() {
    const isOld = 1000 * this.age > this.everyMs + LATE_MS;
    return Boolean(this.value && (this.error || this.isSlow || isOld));
  }

  get isSlow() {
    return Boolean(this.#asking) && performance.now() - this.#asked > LATE_MS;
  }

  /** The body is at fault, so it is not sent again until the release changes. */
  get isRefused() {
    return this.#body !== undefined && this.error?.status === 422;
  }

  /**
   * Ask for `path` if that is due, and return what is known of it. Null stops the feed.
   * A new path or body drops the value at once, so none is ever shown under another's name.
   */
  follow(path, { release, body } = {}) {
    const isNew = path !== this.#path || body !== this.#body;
    if (isNew) this.value = this.error = this.#asking = null;
    const waited = performance.now() - this.#asked;
    const isDue = !this.#asking && waited >= (this.error ? RETRY_MS : this.everyMs);
    const isOutdated = release !== this.#release;
    [this.#path, this.#body, this.#release] = [path, body, release];
    if (isNew || isOutdated || (isDue && !this.isRefused)) this.reload();
    return this.value;
  }

  async reload() {
    if (this.#path === null) return;
    const body = this.#body;
    const own = (this.#asking = call(this.#path, { method: body ? "POST" : "GET", body }));
    this.#asked = performance.now();
    const outcome = await own.then(
      (value) => ({ value, error: null, received: Date.now() }),
      (error) => ({ error }),
    );
    if (own !== this.#asking) return; // A slow reply must not overwrite a later one.
    this.#asking = null;
    Object.assign(this, outcome);
    this.onReply();
  }
}
