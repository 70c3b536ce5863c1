// What is being looked at. The address's fragment mirrors it, so that a link shows the same.

import { useToken } from "./api.js";
import { clamp } from "./format.js";

const SHARED = { at: 0, select: "", by: "job", span: 0, job: "", node: "", type: "" };
const ADDRESS_DELAY_MS = 150; // browsers refuse a flood of changes to their history

/** `end` is that of the log. `span` is the timeline's width in events, or 0 for its default. */
export const view = { ...SHARED, live: true, end: 0 };

const listeners = [];
let pendingWrite;

export function onChange(listener) {
  listeners.push(listener);
}

export function change(changes) {
  Object.assign(view, changes);
  view.at = view.live ? view.end : clamp(view.at, 0, view.end);
  for (const listener of listeners) listener();
  clearTimeout(pendingWrite);
  pendingWrite = setTimeout(() => history.replaceState(null, "", link()), ADDRESS_DELAY_MS);
}

/** Move along the log, as in dragging or stepping. */
export const scrub = (at) => change({ at, live: false });

/** Make a change that the browser's Back button undoes. */
export function visit(changes) {
  const before = link();
  history.replaceState(null, "", before);
  change(changes);
  if (link() !== before) history.pushState(null, "", link());
}

export const jump = (at, changes = {}) => visit({ at, live: false, ...changes });
export const showEvent = (at) => jump(at, { select: "" });
export const select = (subject) => visit({ select: subject });

/** With no point in it, a link follows the log. It never holds the token. */
export function link({ pinned = !view.live } = {}) {
  const isNamed = (name) => (name === "at" ? pinned : view[name] !== SHARED[name]);
  const named = Object.keys(SHARED).filter(isNamed);
  const fragment = new URLSearchParams(named.map((name) => [name, view[name]]));
  return `${location.origin}${location.pathname}#${fragment}`;
}

/** Take the token out of the address, and return the view that the rest describes. */
export function readAddress() {
  clearTimeout(pendingWrite);
  const given = new URLSearchParams(location.hash.slice(1));
  useToken(given.get("token"));
  if (given.has("token")) {
    given.delete("token");
    history.replaceState(null, "", `#${given}`);
  }
  const whole = (name) => (/^\d{1,15}$/.test(given.get(name)) ? Number(given.get(name)) : null);
  const text = (name) => given.get(name) ?? "";
  return {
    at: whole("at") ?? 0,
    live: whole("at") === null,
    select: /^(job|node|allocation):./.test(text("select")) ? text("select") : "",
    by: text("by") === "node" ? "node" : "job",
    span: whole("span") ?? 0,
    job: text("job"),
    node: text("node"),
    type: text("type"),
  };
}
