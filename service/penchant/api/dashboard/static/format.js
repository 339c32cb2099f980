// Numbers, times and messages as people read them. What is not known is a dash.

const orDash = (format) => (value) => (value == null ? "–" : format(value));
const styled = (options) => new Intl.NumberFormat("en", options).format;
const withMinus = (format) => (value) => format(value).replace("-", "−");

export const count = orDash(styled({ maximumFractionDigits: 0 }));
export const short = orDash(styled({ notation: "compact", maximumSignificantDigits: 3 }));
export const plain = orDash(styled({ maximumSignificantDigits: 4 }));
export const measure = orDash((value) =>
  value > 0 && value < 0.01 ? value.toPrecision(2) : value.toFixed(3),
);
export const roundPercent = orDash(styled({ style: "percent", maximumSignificantDigits: 3 }));
export const percent = orDash((value) =>
  value > 0 && value < 0.01 ? `${(100 * value).toPrecision(2)}%` : `${(100 * value).toFixed(1)}%`,
);

const signs = (digits) => ({
  signDisplay: "exceptZero",
  minimumFractionDigits: digits,
  maximumFractionDigits: digits,
});
export const signed = withMinus(styled(signs(2)));
export const change = orDash((value) =>
  withMinus(styled({ style: "percent", ...signs(Math.abs(value) < 0.01 ? 2 : 1) }))(value),
);

const UNITS = [
  [86_400, "d"],
  [3600, "h"],
  [60, "min"],
  [1, "s"],
  [1e-3, "ms"],
  [1e-6, "µs"],
];
export const duration = orDash((seconds) => {
  const [size, unit] = UNITS.find(([size]) => seconds >= size) ?? [];
  return unit ? `${Number((seconds / size).toPrecision(2))} ${unit}` : "0";
});

export const clock = (seconds, withSeconds = true) =>
  new Date(seconds * 1000).toLocaleTimeString("en-GB").slice(0, withSeconds ? 8 : 5);

export const moment = (time) =>
  new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" });

export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** The service's messages start in lower case, and quote code as a terminal would show it. */
export const sentence = (message) =>
  String(message)
    .replaceAll("`", "")
    .replace(/^[a-z]/, (first) => first.toUpperCase())
    .replace(/[^.?!]$/, "$&.");

export const alphabetically = new Intl.Collator("en", { numeric: true }).compare;
