// The lines that join each replacement to its predecessor.

import { across } from "./bars.js";
import { view } from "./view.js";

const SVG = "http://www.w3.org/2000/svg";
const HALF_BAR = 10;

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
  for (const bar of bars.values()) {
    if (!lanes.has(bar.id) || !lanes.has(bar.replaces) || bar.start > view.at) continue;
    const left = Math.min(bars.get(bar.replaces).end ?? Infinity, bar.start);
    const isSelected = [bar.id, bar.replaces].some((id) => view.select === `allocation:${id}`);
    const line = join(point(bar.replaces, left), point(bar.id, bar.start));
    line.setAttribute("data-join", `${bar.replaces} ${bar.id}`);
    line.classList.toggle("selected", isSelected);
    svg.append(line);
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

function shape(tag, attributes) {
  const element = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}
