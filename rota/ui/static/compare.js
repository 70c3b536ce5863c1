// What differs between the point and another, as `rota diff` tells it.

import { address } from "./api.js";
import { changeList } from "./changes.js";
import { byId, fill, h } from "./dom.js";
import { moment, number } from "./format.js";
import { takesPoints } from "./jump.js";
import { Pages, Panel, note, pager } from "./panel.js";
import { onChange, view, visit } from "./view.js";

const panel = new Panel("compare", draw);
const pages = new Pages("changes", ["against", "job", "node"]);

export const compareFromHere = () => visit({ show: "compare", against: view.at });

function draw({ points, summary, gaps, changes, paging }) {
  const [before, after] = points.map(
    ({ position, time }) => `event ${number(position)}${time ? ` (${moment(time)})` : ""}`,
  );
  fill(panel.aside, pager(paging, "changes", pages.turn));
  if (before === after) {
    return fill(panel.body, note(`Move the point to see what differs from ${before}.`));
  }
  const filtered = view.job || view.node ? " that passes the filters" : "";
  fill(
    panel.body,
    h("p.summary", {}, `From ${before} to ${after}: ${summary || `no change${filtered}`}.`),
    gaps.map((sentence) => h("p.gap", {}, sentence)),
    changeList(changes, "rows"),
  );
}

onChange(() => {
  const { at, job, node, rows: more } = view;
  const before = Math.min(view.against ?? at, view.end);
  if (view.show === "compare")
    panel.show(address("diff", { before, at, job, node, more, page: pages.number }));
});

takesPoints(byId("against"), (against) => visit({ against }));
byId("from-here").addEventListener("click", compareFromHere);
