// Allocations by job or by node, over a window of the log that follows the point.

import { address } from "./api.js";
import { across, laneElements, standing, waitElement } from "./bars.js";
import { button, byId, fill, h } from "./dom.js";
import { clamp, clock, counted, day, moment, number, percent } from "./format.js";
import { drawJoins } from "./joins.js";
import { Panel, note, pager } from "./panel.js";
import { drawWindow } from "./scrubber.js";
import { SIGNS, WAITS } from "./signs.js";
import { change, onChange, scrub, select, view, visit } from "./view.js";

const DEFAULT_SPAN = 20_000;
const NARROWEST = 10;
const PIXELS = 2000;
const WHOLE_LOG = 999_999_999_999;
const LEGEND = ["pending", "running", "completed", "stopped", "failed", "lost", "preempted"];

const panel = new Panel("timeline", draw, { looks: appearance });
let [low, width, page, listed] = [0, 0, 0, ""];
let [selected, seek] = ["", ""];
let scrolledFor = {};

export function zoom(factor) {
  const span = Math.max(NARROWEST, Math.round(width * factor));
  change({ span: span > view.end ? WHOLE_LOG : span });
}

const showAll = () => change({ span: WHOLE_LOG });

export const toggleGrouping = () => visit({ by: view.by === "job" ? "node" : "job" });

function update() {
  moveWindow();
  const { by, job, node } = view;
  const listing = JSON.stringify([by, job, node]);
  // A new selection is sought on whatever page it lies, until the user turns to another.
  if (view.select !== selected) {
    [page, selected, seek] = [panel.data?.paging.page ?? 0, view.select, view.select];
  }
  if (listing !== listed) [page, listed, seek] = [0, listing, view.select];
  byId("by-job").setAttribute("aria-pressed", by === "job");
  byId("by-node").setAttribute("aria-pressed", by === "node");
  drawWindow(low, low + width);
  // `end` makes the address new whenever the log has grown inside the window.
  const high = low + width;
  const query = { low, high, by, job, node, page, seek, end: Math.min(view.end, high) };
  panel.show(address("timeline", query));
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

/** The window stays still until the point leaves it. It has some room past the log's end. */
function moveWindow() {
  const whole = view.end + Math.max(1, Math.round(view.end / 12));
  const span = clamp(view.span || DEFAULT_SPAN, Math.min(NARROWEST, whole), whole);
  if (span !== width || view.at < low || view.at > low + width) {
    const last = view.end + Math.ceil(span / 12) - span;
    [low, width] = [span === whole ? 0 : clamp(view.at - Math.round(span / 2), 0, last), span];
  }
}

function draw(range) {
  fill(
    panel.aside,
    pager(range.paging, range.unit, (next) => {
      [page, seek] = [next, ""];
      update();
    }),
  );
  if (!range.groups.length) return fill(panel.body, emptiness(range));
  const isInside = range.low <= view.at && view.at <= range.high;
  const chart = h(
    "div.chart",
    {},
    axis(range),
    range.groups.map((each) => group(range, each)),
    h(
      "div.overlay",
      {},
      range.ticks.map(({ position }) => h("i.grid", { style: leftAt(range, position) })),
      isInside && h("i.playhead", { style: leftAt(range, view.at) }),
    ),
  );
  fill(panel.body, chart);
  drawJoins(panel.body.firstChild, range);
  scroll(range);
}

const leftAt = (range, position) => ({ left: percent(across(range, position)) });

function emptiness({ by, low, high }) {
  if (!view.end) return note("The log is empty. Work appears here as soon as it is submitted.");
  const isWhole = low === 0 && high >= view.end;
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
  const now = { list: JSON.stringify([by, paging.page, listed]), select: pressed?.dataset.key };
  if (now.list !== scrolledFor.list) panel.body.scrollTop = 0;
  if (now.list !== scrolledFor.list || now.select !== scrolledFor.select) {
    pressed?.scrollIntoView({ block: "nearest" });
  }
  scrolledFor = now;
}

function axis(range) {
  const goThere = ({ clientX, currentTarget }) => {
    const box = currentTarget.getBoundingClientRect();
    scrub(Math.round(range.low + ((range.high - range.low) * (clientX - box.left)) / box.width));
  };
  const spansDays = new Set(range.ticks.map(({ time }) => day(time))).size > 1;
  const ticks = range.ticks.filter(({ position }) => across(range, position) < 0.95);
  return h(
    "div.row.axis",
    {},
    h("span.label", {}, "Event · time"),
    h(
      "div.lane",
      { onclick: goThere },
      ticks.map(({ position, time }) =>
        h(
          "span.tick",
          { style: leftAt(range, position), title: moment(time) },
          h("b", {}, number(position)),
          h("time", {}, spansDays ? moment(time).slice(5, 16) : clock(time)),
        ),
      ),
    ),
  );
}

function group(range, { name, blocked, lanes, hidden_lanes: hidden }) {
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
          lane.hidden_bars > 0 &&
            h("span.omitted", {}, `${number(lane.hidden_bars)} earlier; zoom in`),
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

fill(
  byId("bar-legend"),
  LEGEND.map((tone) => h("li", {}, h("i.swatch", { "data-tone": tone }, SIGNS[tone]), tone)),
  Object.entries(WAITS).map(([wait, name]) =>
    h("li", {}, h("i.swatch", { "data-wait": wait }), name),
  ),
  h("li", {}, h("i.swatch", { "data-tone": "later" }), "later"),
);

onChange(update);
new ResizeObserver(() => panel.redraw()).observe(panel.element);
byId("by-job").addEventListener("click", () => visit({ by: "job" }));
byId("by-node").addEventListener("click", () => visit({ by: "node" }));
byId("zoom-in").addEventListener("click", () => zoom(1 / 3));
byId("zoom-out").addEventListener("click", () => zoom(3));
byId("zoom-all").addEventListener("click", showAll);
