// The lines that join each replacement to its predecessor.

import { across } from "./bars.js";
import { shape } from "./dom.js";
import { view } from "./view.js";

const [HALF_BAR, STUB] = [10, 22];

/** It measures the lanes, so `chart` must be on the page already. */
export function drawJoins(chart, range) {
  const bars = new Map(
    range.groups.flatMap((group) =>
      group.lanes.flatMap((lane) => lane.bars.map((bar) => [bar.id, bar])),
    ),
  );
  const lanes = new Map(
    [...chart.querySelectorAll("[data-allocation]")].map((element) => [
      element.dataset.allocation,
      element.parentElement,
    ]),
  );
  const origin = chart.getBoundingClientRect();
  const point = (id, position) => {
    const box = lanes.get(id).getBoundingClientRect();
    const x = box.left + box.width * across(range, position);
    return [x - origin.left, box.top + box.height / 2 - origin.top];
  };
  const svg = shape("svg", { class: "joins", "aria-hidden": true });
  const add = (from, to, line) => {
    line.setAttribute("data-join", `${from} ${to}`);
    line.classList.toggle(
      "selected",
      [from, to].some((id) => view.select === `allocation:${id}`),
    );
    svg.append(line);
  };
  for (const bar of bars.values()) {
    if (!lanes.has(bar.id) || bar.start > view.at) continue;
    const start = point(bar.id, bar.start);
    if (lanes.has(bar.replaces)) {
      const left = Math.min(bars.get(bar.replaces).end ?? Infinity, bar.start);
      add(bar.replaces, bar.id, join(point(bar.replaces, left), start));
    } else if (bar.replaces && bar.start >= range.low) {
      add(bar.replaces, bar.id, stub(join([start[0] - STUB, start[1]], start)));
    }
    if (bar.replaced_by && !lanes.has(bar.replaced_by) && bar.replaced_at <= view.at) {
      const end = point(bar.id, Math.min(bar.end ?? Infinity, bar.replaced_at));
      add(bar.id, bar.replaced_by, stub(join(end, [end[0] + STUB, end[1]])));
    }
  }
  chart.append(svg);
}

/** It passes under the waiting, and then goes up or down to the replacement's lane. */
function join([x1, y1], [x2, y2]) {
  const [cx, cy] = [x2 + 4, y2 > y1 ? y2 - HALF_BAR : y2 + HALF_BAR];
  const [start, turn] = [Math.min(x1 - 4, cx - 8), y2 > y1 ? 4 : -4];
  const path = `M${start} ${y1 + HALF_BAR} q0 4 4 4 H${cx - 4} q4 0 4 ${turn} V${cy}`;
  const group = shape("g", {});
  group.append(shape("path", { d: path }), shape("circle", { cx, cy, r: 2.5 }));
  return group;
}

/** Its other end is on another page, or outside the window. */
function stub(line) {
  line.classList.add("stub");
  return line;
}
