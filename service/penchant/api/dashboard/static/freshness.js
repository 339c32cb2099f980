// Says when figures are old or missing, and why. A panel names its feed in `data-feed`.

import { byId, make, say, write } from "./dom.js";
import { clock, duration } from "./format.js";

const panels = [...document.querySelectorAll("[data-feed]")].map((panel) => ({
  panel,
  note: panel.appendChild(make("p.age")),
}));

/** The banner tells of `main`, the feed without which there is no page. */
export function showFreshness(feeds, main) {
  const outage = trouble(main);
  const dated = main?.value ? ` What is shown dates from ${clock(main.received / 1000)}.` : "";
  byId("outage").hidden = !outage;
  say("outage", outage && `${outage}${dated} Trying again.`);
  for (const { panel, note } of panels) {
    const feed = feeds[panel.dataset.feed];
    const own = trouble(feed);
    const parts = [
      feed.isStale && `As of ${duration(Math.ceil(feed.age))} ago.`,
      own && !feed.value && "This could not be loaded.",
      own && own !== outage && `${own} Trying again.`,
    ];
    write(note, feed.isRefused ? "" : parts.filter(Boolean).join(" "));
    panel.classList.toggle("stale", feed.isStale);
  }
}

const trouble = (feed) =>
  feed?.error?.message ?? (feed?.isSlow ? "The service is slow to answer." : "");
