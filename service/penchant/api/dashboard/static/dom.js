// Building the page. Strings only ever become text nodes, so no name can become markup.

import { alphabetically } from "./format.js";

export const byId = (id) => document.getElementById(id);

/** `make("b.good", {title: "…"}, "text", child)`. Children that are null or false are left out. */
export function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) {
    const { style, ...properties } = children.shift();
    Object.assign(element, properties);
    Object.assign(element.style, style);
  }
  element.append(...children.filter((child) => child != null && child !== false));
  return element;
}

export const button = (text, onclick, properties = {}) =>
  make("button", { type: "button", onclick, ...properties }, text);

/** A user's name for something. In Arabic or Hebrew it would reorder the figures beside it. */
export const named = (name) => make("bdi", name);

/** As `named`, on one line. It is cut before its last word, where long names tend to differ. */
export function elided(name) {
  const at = name.search(/[\s/>_.-][^\s/>_.-]{1,12}$/u);
  const parts = at > 0 ? [name.slice(0, at), name.slice(at)] : [name];
  return make("bdi.elided", ...parts.map((part) => make("span", part)));
}

/** A tag for sentences that hold elements: words`Set ${named(category)} to ${bar}.` */
export const words = (texts, ...values) =>
  make("span", ...texts.flatMap((text, at) => [text, values[at]]));

export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export const say = (id, text) => write(byId(id), text);

const drawnFrom = new Map();

/** Rebuild an element only when its data changes, so that polling does not take the focus away. */
export function fill(id, data, build) {
  const signature = JSON.stringify(data);
  if (drawnFrom.get(id) === signature) return;
  drawnFrom.set(id, signature);
  byId(id).replaceChildren(...build(data).filter(Boolean));
}

/** Give a `select` its names, in order. `blank` is the label of a first option with no value. */
export function offer(id, names, value, blank) {
  fill(id, names, () => [
    blank && new Option(blank, ""),
    ...names.toSorted(alphabetically).map((name) => new Option(name, name)),
  ]);
  if (byId(id).value !== value) byId(id).value = value;
}

/** Put `children` in `parent` in this order. One that has the focus keeps it. */
export function arrange(parent, children) {
  const present = [...parent.children];
  if (present.length === children.length && present.every((one, at) => one === children[at]))
    return;
  const focused = document.activeElement;
  parent.replaceChildren(...children);
  if (parent.contains(focused)) focused.focus({ preventScroll: true });
}
