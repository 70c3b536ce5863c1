// Each queue's share of the cluster over the timeline's window, and the holds at the point.

import { address } from "./api.js";
import { across } from "./bars.js";
import { button, fill, h, shape } from "./dom.js";
import { number, percent } from "./format.js";
import { Panel, note, pager } from "./panel.js";
import { WAITS, badge } from "./signs.js";
import { axis, overlay, shownRange } from "./timeline.js";
import { change, onChange, select, view } from "./view.js";

const panel = new Panel("queues", draw, { looks: () => view.select });
const share = new Intl.NumberFormat("en", { style: "percent", maximumFractionDigits: 1 }).format;
let round = 0; // it makes the address new while the server has more to read

function update() {
  if (view.show !== "queues") return;
  const { low, high } = shownRange();
  const { at, queues: page, holds } = view;
  const end = Math.min(view.end, high);
  panel.show(address("queues", { low, high, at, end, page, holds, round }));
}

function draw(range) {
  const { queues, holds, step, unread } = range;
  const reading = unread ? `Reading, at event ${number(range.until)}… ` : "";
  fill(
    panel.aside,
    reading || (step > 1 && `Sampled every ${number(step)} events `),
    pager(range.paging, "queues", (queues) => change({ queues })),
  );
  const turn = (holds) => change({ holds });
  const heldNow = holds.length > 0 && [
    h("h3", {}, "Holds", pager(range.holds_paging, "holds", turn)),
    h("ul.waiting", {}, holds.map(hold)),
  ];
  // All rows have one scale, which fits the highest of them.
  const top = Math.max(0.01, ...queues.flatMap((each) => [...each.share, ...each.due]));
  const later = { left: percent(across(range, view.at)) };
  fill(
    panel.body,
    queues.length
      ? h(
          "div.chart",
          {},
          axis(range),
          queues.map((each) => row(range, each, top)),
          overlay(range, h("i.later", { style: later })),
        )
      : note(reading || "No queue has work in this part of the log."),
    heldNow,
  );
  if (unread && panel.isCurrent) {
    round++;
    update();
  }
}

function row(range, queue, top) {
  const { name, weight, now } = queue;
  const figures = now
    ? `has ${share(now.share)} · due ${share(now.due)} · asks ${share(now.demand)}`
    : "no work at this point";
  const box = { viewBox: "0 0 1000 100", preserveAspectRatio: "none", "aria-hidden": true };
  const line = (values) => steps(range, values, top);
  return h(
    "div.row.queue",
    { role: "group", "aria-label": `queue ${name}` },
    h(
      "span.label",
      { title: `${name}, of weight ${weight}: ${figures}` },
      h("span", {}, h("b", {}, name), ` weight ${weight}`),
      h("small", {}, figures),
    ),
    h(
      "div.lane",
      {},
      shape(
        "svg",
        box,
        shape("path", { class: "share", d: `${line(queue.share)}V100Z` }),
        shape("path", { class: "due", d: line(queue.due) }),
      ),
    ),
  );
}

/** Each value holds from its position until the next. */
function steps(range, values, top) {
  const x = (position) => (1000 * across(range, position)).toFixed(1);
  const corners = range.positions.map(
    (position, index) => `H${x(position)}V${(100 - (100 * values[index]) / top).toFixed(1)}`,
  );
  return `M${x(range.positions[0] ?? range.until)} 100${corners.join("")}H${x(range.until)}`;
}

function hold({ job, queue, sentence }) {
  const subject = `job:${job}`;
  const pressed = { "aria-pressed": String(view.select === subject) };
  return h(
    "li",
    {},
    h(
      "div.name",
      {},
      button(".plain", subject, () => select(subject), pressed, job),
      badge("held", WAITS.held),
      h("span.faint", {}, `queue ${queue}`),
    ),
    h("p", {}, sentence),
  );
}

onChange(update);
