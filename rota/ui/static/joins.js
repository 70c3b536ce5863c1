// The lines that join each replacement to its predecessor.

import { across } from "./bars.js";
import { view } from "./view.js";

const SVG = "http://www.w3.org/2000/svg";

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

/** Along a lane it passes under the waiting, and between lanes it bends across. */
function join([x1, y1], [x2, y2]) {
  const under = 13;
  const path =
    y1 === y2
      ? `M${x1 - 3} ${y1 + 8} q0 5 5 5 H${Math.max(x1 + 2, x2 - 2)} q5 0 5 -5`
      : `M${x1} ${y1} C${x2 + under} ${y1} ${x2 - under} ${y2} ${x2} ${y2}`;
  const [cx, cy] = y1 === y2 ? [Math.max(x1 + 7, x2 + 3), y2 + 8] : [x2, y2];
  const group = shape("g", {});
  group.append(shape("path", { d: path }), shape("circle", { cx, cy, r: 2.5 }));
  return group;
}

function shape(tag, attributes) {
  const element = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}
