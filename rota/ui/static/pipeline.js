// The jobs that wait for one another, in stages from left to right, with the failed path marked.

import { address } from "./api.js";
import { button, fill, h, shape } from "./dom.js";
import { counted, number } from "./format.js";
import { Panel, note } from "./panel.js";
import { SIGNS } from "./signs.js";
import { onChange, select, showMore, view } from "./view.js";

const panel = new Panel("pipeline", draw, { looks: () => view.select });
let scrolledTo;

function draw(graph) {
  const { job, total, stages, earlier_stages: earlier, later_stages: later } = graph;
  fill(panel.aside, total > 1 && `${counted(total, "job")}: ${graph.summary}`);
  if (total <= 1) {
    const none = total ? `${job} waits for no job, and none waits for it` : "There is no pipeline";
    return fill(panel.body, note(`${none} at this point.`));
  }
  const chosen = /^(job|allocation):/.test(view.select) && job;
  const others = (count, side) =>
    count > 0 && h("li.stage", {}, more(side, counted(count, `${side} stage`)));
  fill(
    panel.body,
    h(
      "ol.graph",
      {},
      others(earlier, "earlier"),
      stages.map((each, index) => stage(each, index, chosen)),
      others(later, "later"),
    ),
  );
  drawEdges(panel.body.firstChild, graph.edges);
  if (job !== scrolledTo) {
    const box = [...panel.body.querySelectorAll(".job")].find((each) => each.value === job);
    box?.scrollIntoView({ block: "nearest", inline: "center" });
  }
  scrolledTo = job;
}

function stage({ jobs, rest }, index, chosen) {
  return h(
    "li.stage",
    { "aria-label": `Stage ${index + 1}` },
    jobs.map(({ key, job, standing, detail }) =>
      button(
        ".job",
        `job:${job}`,
        () => select(`job:${job}`),
        {
          value: job,
          "data-vertex": key,
          "data-tone": standing,
          "aria-pressed": String(job === chosen),
          title: [job, standing, detail].filter(Boolean).join(" · "),
        },
        h("span", {}, h("b", {}, SIGNS[standing]), job),
        h("small", {}, detail || standing),
      ),
    ),
    rest && more(rest.key, `${number(rest.count)} more`, rest.summary),
  );
}

const more = (key, text, detail) =>
  button(
    ".job.others",
    key,
    () => showMore("rows"),
    { "data-vertex": key, title: detail },
    h("span", {}, text),
    h("small", {}, detail ?? "show more"),
  );

/** It measures the jobs, so `graph` must be on the page already. */
function drawEdges(graph, edges) {
  const origin = graph.getBoundingClientRect();
  const boxes = new Map(
    [...graph.querySelectorAll("[data-vertex]")].map((each) => [
      each.dataset.vertex,
      each.getBoundingClientRect(),
    ]),
  );
  const side = (key, edge) => {
    const box = boxes.get(key);
    return [box[edge] - origin.left, box.top + box.height / 2 - origin.top];
  };
  const svg = shape("svg", { class: "edges", "aria-hidden": true });
  for (const { from, to, failed } of edges.toSorted((a, b) => a.failed - b.failed)) {
    const [[x1, y1], [x2, y2]] = [side(from, "right"), side(to, "left")];
    const d = `M${x1} ${y1} C${x1 + 24} ${y1} ${x2 - 24} ${y2} ${x2} ${y2}`;
    svg.append(shape("path", { d, class: failed ? "failed" : "" }));
  }
  graph.append(svg);
}

onChange(() => {
  if (view.show !== "pipeline") return;
  panel.show(address("pipeline", { at: view.at, select: view.select, more: view.rows }));
});
new ResizeObserver(() => panel.redraw()).observe(panel.element);
