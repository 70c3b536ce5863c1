// One lane of the timeline, as it stood at the point. What comes later is only an outline.

import { button, h } from "./dom.js";
import { number, percent } from "./format.js";
import { land } from "./moves.js";
import { SIGNS, WAITS } from "./signs.js";
import { select, view } from "./view.js";

/** Where a position lies across the window, from 0 to 1. */
export const across = ({ low, high }, position) =>
  Math.max(0, Math.min(1, (position - low) / (high - low)));

const stretch = (range, start, end) => ({
  left: percent(across(range, start)),
  width: percent(across(range, end) - across(range, start)),
});

export function standing(bar) {
  if (bar.end !== null && bar.end <= view.at) return bar.outcome;
  return bar.phases.findLast(([position]) => position <= view.at)?.[1] ?? "later";
}

export function laneElements(range, lane) {
  return lane.bars.map((bar) => [
    bar.waits.map((wait) => waitElement(range, wait, `allocation:${bar.id}`, bar.name, bar.end)),
    (bar.end ?? Infinity) > view.at && bar.start <= view.at && outline(range, bar),
    (bar.end ?? Infinity) >= range.low && barElement(range, bar),
  ]);
}

/** A wait is drawn from `after`, so that it does not hide what is still stopping. */
export function waitElement(range, wait, subject, name, after = 0) {
  const [start, end] = [Math.max(wait.start, after ?? Infinity), wait.end ?? Infinity];
  if (start > view.at || start >= end) return null;
  const label = `${name}: ${WAITS[wait.kind]} from event ${number(wait.start)}`;
  const look = () => (end > view.at ? select(subject) : land(wait.start, { select: subject }));
  return button(
    ".wait",
    `${subject} ${wait.start}`,
    look,
    {
      "data-wait": wait.kind,
      "aria-label": label,
      title: label,
      style: stretch(range, start, Math.min(end, view.at)),
    },
    h("span", {}, WAITS[wait.kind]),
  );
}

function barElement(range, bar) {
  const [subject, tone] = [`allocation:${bar.id}`, standing(bar)];
  const isLater = tone === "later";
  const end = Math.min(bar.end ?? Infinity, isLater ? view.end : view.at);
  const replacing = bar.replaces ? `, replacing ${bar.replaces}` : "";
  const label =
    `${bar.name} (${bar.id}) on ${bar.node}${replacing}: ` +
    (isLater ? `placed later, at event ${number(bar.start)}` : tone);
  const look = () => (isLater ? land(bar.start, { select: subject }) : select(subject));
  return button(
    ".bar",
    subject,
    look,
    {
      "data-tone": tone,
      "data-allocation": bar.id,
      "aria-label": label,
      "aria-pressed": String(view.select === subject),
      title: label,
      style: stretch(range, bar.start, end),
    },
    !isLater &&
      h(
        "span",
        {},
        h("b", {}, SIGNS[tone]),
        range.by === "job" ? `${bar.id} on ${bar.node}` : bar.name,
      ),
  );
}

const outline = (range, bar) =>
  h("span.bar.rest", { style: stretch(range, view.at, bar.end ?? view.end) });
