// Calls to the service. Addresses are relative, so the page works under a proxy's prefix.

import { sentence } from "./format.js";

export const key = {
  get: () => sessionStorage.getItem("penchant-key"),
  set: (value) => sessionStorage.setItem("penchant-key", value),
  forget: () => sessionStorage.removeItem("penchant-key"),
};

/** A call that did not succeed. `status` is 0 where no reply came. */
export class Failure extends Error {
  constructor(status, detail) {
    super(sentence(Array.isArray(detail) ? detail.map((fault) => fault.msg).join("; ") : detail));
    this.status = status;
    this.canBeForced = detail[0]?.type === "breaks_callers";
  }
}

/** The path of a model's route, or of its status. Empty values are left out of the query. */
export function pathOf(model, route = "", query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return `/${encodeURIComponent(model)}${route && `/${route}`}${given.size ? `?${given}` : ""}`;
}

/**
 * `body` is an object, or JSON text that must reach the service with every digit.
 * With `release`, the call is a change, which the service makes only if that release is current.
 */
export async function call(path, { method = "GET", body, release } = {}) {
  const noReply = () => {
    throw new Failure(0, "The service does not answer.");
  };
  const reply = await fetch(`v1/models${path}`, {
    method,
    headers: {
      ...(key.get() && { Authorization: `Bearer ${key.get()}` }),
      ...(release && { "If-Match": `"${release}"` }),
    },
    body: typeof body === "string" ? body : JSON.stringify(body),
    signal: AbortSignal.timeout(release ? 120_000 : 10_000),
  }).catch(noReply);
  if (reply.ok) return reply.json().catch(noReply);
  const { detail } = await reply.json().catch(() => ({}));
  throw new Failure(reply.status, detail ?? `The service answered ${reply.status}.`);
}
