// Allocations by job or by node, over a window of the log that follows the point.

import { address } from "./api.js";
import { across, laneElements, standing, waitElement } from "./bars.js";
import { button, byId, fill, h } from "./dom.js";
import { clamp, clock, counted, day, moment, number, percent } from "./format.js";
import { drawJoins } from "./joins.js";
import { land } from "./moves.js";
import { Pages, Panel, note, pager } from "./panel.js";
import { drawWindow } from "./scrubber.js";
import { SIGNS, WAITS } from "./signs.js";
import { change, onChange, select, view, visit } from "./view.js";

const DEFAULT_SPAN = 20_000;
const NARROWEST = 10;
const PIXELS = 2000;
const WHOLE_LOG = 999_999_999_999;
const LEGEND = ["pending", "running", "completed", "stopped", "failed", "lost", "preempted"];

const panel = new Panel("timeline", draw, { looks: appearance });
const pages = new Pages("page", ["by", "job", "node"]);
let [low, width, reveals] = [0, 0, false];
let scrolledFor = {};

export function zoom(factor) {
  const span = Math.max(NARROWEST, Math.round(width * factor));
  change({ span: span > view.end ? WHOLE_LOG : span });
}

const showAll = () => change({ span: WHOLE_LOG });

export const toggleGrouping = () => visit({ by: view.by === "job" ? "node" : "job" });

/** The positions that the timeline and the queues show. */
export const shownRange = () => ({ low, high: low + width });

function update(given, before) {
  moveWindow(given, before);
  const { by, job, node, select } = view;
  if (select !== before.select) reveals = (given.from ?? null) === null;
  byId("by-job").setAttribute("aria-pressed", by === "job");
  byId("by-node").setAttribute("aria-pressed", by === "node");
  const high = low + width;
  drawWindow(low, high);
  if (view.show !== "timeline") return;
  // `end` makes the address new whenever the log has grown inside the window.
  const query = { low, high, by, job, node, select, end: Math.min(view.end, high) };
  panel.show(
    address("timeline", { ...query, page: pages.number, seek: pages.seeks ? select : "" }),
  );
}

/** In a wide window most steps pass no change, and move the point by less than a pixel. */
function appearance(range) {
  const bars = range.groups.flatMap(({ lanes }) => lanes.flatMap((lane) => lane.bars));
  const waits = [
    ...range.groups.flatMap((each) => each.blocked),
    ...bars.flatMap((bar) => bar.waits),
  ];
  const passed = waits.filter(({ start }) => start <= view.at).length;
  return [view.select, Math.round(across(range, view.at) * PIXELS), passed, bars.map(standing)];
}

/** The window stays still until the point moves out of it. It has some room past the log's end. */
function moveWindow({ from = null }, before) {
  const length = view.end - view.start;
  const whole = length + Math.max(1, Math.round(length / 12));
  const span = clamp(view.span || DEFAULT_SPAN, Math.min(NARROWEST, whole), whole);
  const hasLeft = view.at !== before.at && (view.at < low || view.at > low + width);
  if (from !== null || span !== width || hasLeft || low < view.start) {
    const last = span === whole ? view.start : view.end + Math.ceil(span / 12) - span;
    [low, width] = [clamp(from ?? view.at - Math.round(span / 2), view.start, last), span];
  }
  view.from = span === whole ? null : low;
}

const isOutside = ({ start, end }, range) => start > range.high || (end ?? Infinity) < range.low;

/** The point stays where it is. */
function reveal({ start }) {
  change({ from: Math.max(0, start - Math.round(width / 4)), page: null });
}

/** A selection that cannot be drawn says so, and how it can. */
function missingSelection({ selection, ...range }) {
  if (selection?.is_filtered) {
    return hint("The filters hide the selection. ", "Clear them", () =>
      visit({ job: "", node: "" }),
    );
  }
  if (!selection || !isOutside(selection, range)) return null;
  return hint("The selection is outside this window. ", "Show it", () => reveal(selection));
}

const hint = (text, action, onclick) =>
  h("p.hint", {}, text, button(".link", "selection", onclick, {}, action));

function draw(range) {
  const { selection, paging } = range;
  if (panel.isCurrent) {
    if (reveals && selection && isOutside(selection, range))
      queueMicrotask(() => reveal(selection));
    else pages.settle(paging);
    reveals = false;
  }
  fill(panel.aside, pager(paging, range.unit, pages.turn));
  if (!range.groups.length) return fill(panel.body, emptiness(range), missingSelection(range));
  const chart = h(
    "div.chart",
    {},
    axis(range),
    range.groups.map((each) => group(range, each)),
    overlay(range),
  );
  fill(panel.body, chart, missingSelection(range));
  drawJoins(panel.body.firstChild, range);
  scroll(range);
}

const leftAt = (range, position) => ({ left: percent(across(range, position)) });

export function overlay(range, ...more) {
  const isInside = range.low <= view.at && view.at <= range.high;
  return h(
    "div.overlay",
    {},
    more,
    range.ticks.map(({ position }) => h("i.grid", { style: leftAt(range, position) })),
    isInside && h("i.playhead", { style: leftAt(range, view.at) }),
  );
}

function emptiness({ by, low, high }) {
  if (!view.end) return note("The log is empty. Work appears here as soon as it is submitted.");
  const isWhole = low <= view.start && high >= view.end;
  const where = isWhole ? "the log" : "this part of the log";
  const isFiltered = view.job || view.node;
  return note(
    isFiltered ? `Nothing in ${where} passes the filters.` : `There is no ${by} in ${where}.`,
    !isWhole && button("", "whole", showAll, {}, "Show the whole log"),
  );
}

/** Bring a new selection into sight, and the top of a new page. */
function scroll({ by, paging }) {
  const pressed = panel.body.querySelector("[aria-pressed=true]");
  const now = {
    list: JSON.stringify([by, paging.page, view.job, view.node]),
    select: pressed?.dataset.key,
  };
  if (now.list !== scrolledFor.list) panel.body.scrollTop = 0;
  if (now.list !== scrolledFor.list || now.select !== scrolledFor.select) {
    // A heading sticks to the top, so it is in sight even when its first lanes are not.
    (pressed?.closest(".heading")?.parentNode ?? pressed)?.scrollIntoView({ block: "nearest" });
  }
  scrolledFor = now;
}

/** Ticks that need a date are twice as far apart. */
export function axis(range) {
  const goThere = ({ clientX, currentTarget }) => {
    const box = currentTarget.getBoundingClientRect();
    const position = range.low + ((range.high - range.low) * (clientX - box.left)) / box.width;
    land(clamp(Math.round(position), view.start, view.end));
  };
  const days = new Set(range.ticks.map(({ time }) => day(time)));
  const [spansDays, [onlyDay]] = [days.size > 1, days];
  const ticks = range.ticks.filter(
    ({ position }, index) =>
      across(range, position) < (spansDays ? 0.85 : 0.95) && !(spansDays && index % 2),
  );
  return h(
    "div.row.axis",
    {},
    h("span.label", {}, h("b", {}, "Event"), spansDays ? "Time" : onlyDay),
    h(
      "div.lane",
      { onclick: goThere },
      ticks.map(({ position, time }) =>
        h(
          "span.tick",
          { style: leftAt(range, position), title: moment(time) },
          h("b", {}, number(position)),
          h("time", {}, spansDays ? moment(time) : clock(time)),
        ),
      ),
    ),
  );
}

function group(range, { name, blocked, earlier, lanes, hidden_lanes: hidden }) {
  const subject = `${range.by}:${name}`;
  const more = counted(hidden, "more lane");
  return h(
    "div.group",
    { role: "group", "aria-label": `${range.by} ${name}` },
    h(
      "div.row.heading",
      {},
      button(
        ".label.plain",
        subject,
        () => select(subject),
        {
          title: name,
          "aria-pressed": String(view.select === subject),
        },
        name,
      ),
      h(
        "div.lane",
        {},
        blocked.map((span) => waitElement(range, span, subject, name)),
        omitted(earlier, "earlier", subject),
      ),
    ),
    lanes.map((lane) =>
      h(
        "div.row",
        {},
        h("span.label", { title: lane.label }, lane.label),
        h(
          "div.lane",
          {},
          laneElements(range, lane),
          ["earlier", "later"].map((side) => omitted(lane[side], side, lane.bars[0].id)),
        ),
      ),
    ),
    hidden > 0 &&
      h(
        "div.row.more",
        {},
        button(".label.link", `more ${subject}`, () => visit({ [range.by]: name }), {}, more),
      ),
  );
}

/** What a lane has no room for, and the way to it. */
function omitted(cut, side, key) {
  const show = () => visit({ from: cut.low, span: Math.max(NARROWEST, cut.high - cut.low + 1) });
  return (
    cut &&
    button(`.link.omitted.${side}`, `${side} ${key}`, show, {}, `${number(cut.count)} ${side}`)
  );
}

fill(
  byId("bar-legend"),
  LEGEND.map((tone) => h("li", {}, h("i.swatch", { "data-tone": tone }, SIGNS[tone]), tone)),
  ["backoff", "due", "blocked"].map((wait) =>
    h("li", {}, h("i.swatch", { "data-wait": wait }), WAITS[wait]),
  ),
  h("li", {}, h("i.swatch", { "data-tone": "later" }), "later"),
);

onChange(update);
new ResizeObserver(() => panel.redraw()).observe(panel.element);
byId("by-job").addEventListener("click", () => visit({ by: "job" }));
byId("by-node").addEventListener("click", () => visit({ by: "node" }));
const ZOOMS = { in: () => zoom(1 / 3), out: () => zoom(3), all: showAll };
for (const each of document.querySelectorAll("[data-zoom]")) {
  each.addEventListener("click", ZOOMS[each.dataset.zoom]);
}
