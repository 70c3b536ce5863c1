// What is being looked at. The address's fragment mirrors it, so that a link shows the same.

import { useToken } from "./api.js";
import { clamp } from "./format.js";

const whole = (text) => (/^\d{1,15}$/.test(text) ? Number(text) : undefined);
const factor = (text) => (whole(text) ? Math.min(whole(text), 1000) : undefined);
const matching = (pattern) => (text) => (pattern.test(text) ? text : undefined);

/** All that a link holds, each with its default and the way to read it. */
const SHARED = {
  at: [0, whole],
  select: ["", matching(/^((job|node|allocation):.|event:\d{1,15}$)/)],
  show: ["timeline", matching(/^(pipeline|queues|compare)$/)],
  by: ["job", matching(/^node$/)],
  span: [0, whole], // the timeline's width in events, or 0 for its default
  from: [null, whole], // where the timeline begins, if it is zoomed
  against: [null, whole], // the point to compare with
  job: ["", String],
  node: ["", String],
  type: ["", String],
  page: [null, whole], // of the timeline, and so on; with none, that of the selection
  nodes: [null, whole],
  waiting: [null, whole],
  attention: [null, whole],
  queues: [null, whole],
  holds: [null, whole],
  changes: [null, whole],
  more: [1, factor], // how many times as much to show of what is cut, in Why and beside it
  rows: [1, factor],
  group: ["", String], // the part of an array that is mapped
  index: [null, whole],
};
const DEFAULTS = Object.fromEntries(Object.entries(SHARED).map(([name, [none]]) => [name, none]));
const OF_A_SELECTION = { more: 1, group: "", index: null };
const ADDRESS_DELAY_MS = 150; // browsers refuse a flood of changes to their history

/** `start` and `end` are those of the log, as far as it can be read. */
export const view = { ...DEFAULTS, live: true, start: 0, end: 0 };

const listeners = [];
let pendingWrite;

/** A listener is told what was `given`, and the view as it was `before`. */
export function onChange(listener) {
  listeners.push(listener);
}

export function change(given) {
  const before = { ...view };
  const isNewSelection = "select" in given && given.select !== view.select;
  Object.assign(view, isNewSelection && OF_A_SELECTION, given);
  view.at = view.live ? view.end : clamp(view.at, view.start, view.end);
  for (const listener of listeners) listener(given, before);
  clearTimeout(pendingWrite);
  pendingWrite = setTimeout(() => history.replaceState(null, "", link()), ADDRESS_DELAY_MS);
}

/** A selected event belongs to the point where it was chosen. */
const unlessEvent = () => (view.select.startsWith("event:") ? "" : view.select);

/** Move along the log, as in dragging or stepping. */
export const scrub = (at) => change({ at, live: false, select: unlessEvent() });
export const toggleLive = () => change({ live: !view.live, select: unlessEvent() });

/** Make a change that the browser's Back button undoes. */
export function visit(changes) {
  const before = link();
  history.replaceState(null, "", before);
  change(changes);
  if (link() !== before) history.pushState(null, "", link());
}

export const jump = (at, changes = {}) =>
  visit({ at, live: false, select: unlessEvent(), ...changes });
export const showEvent = (at) => jump(at, { select: `event:${at}` });
export const select = (subject) => visit({ select: subject });
export const showMore = (name) => visit({ [name]: Math.min(1000, view[name] * 4) });

/** With no point in it, a link follows the log. It never holds the token. */
export function link({ pinned = !view.live } = {}) {
  const isNamed = (name) =>
    name === "at" ? pinned : view[name] !== DEFAULTS[name] && (pinned || name !== "from");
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
  const read = ([name, [none, parse]]) => [name, parse(given.get(name) ?? "") ?? none];
  const shared = Object.fromEntries(Object.entries(SHARED).map(read));
  return { ...shared, live: whole(given.get("at")) === undefined };
}
