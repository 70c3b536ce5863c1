// The nodes at the point, and the jobs that wait for them.

import { address } from "./api.js";
import { button, fill, h } from "./dom.js";
import { counted, number, split } from "./format.js";
import { Pages, Panel, note, pager } from "./panel.js";
import { meters, ports } from "./resources.js";
import { WAITS, badge } from "./signs.js";
import { onChange, select, view } from "./view.js";

const SHORT_NAME = 11;

const panel = new Panel("cluster", draw, { looks: () => view.select });
const [nodePages, jobPages] = ["nodes", "waiting"].map((name) => new Pages(name, ["job", "node"]));

function update() {
  const { at, job, node } = view;
  const [kind, id] = split(view.select);
  const pages = { page: nodePages.number, waiting: jobPages.number };
  const sought = { job: jobPages, node: nodePages }[kind]?.seeks && { [`seek_${kind}`]: id };
  panel.show(address("cluster", { at, job, node, ...pages, ...sought }));
}

function draw(cluster) {
  const { totals, nodes, paging, waiting, waiting_paging: waitingPaging } = cluster;
  if (panel.isCurrent) {
    nodePages.settle(paging);
    jobPages.settle(waitingPaging);
  }
  const later =
    cluster.waiting_at !== cluster.position && `, as of event ${number(cluster.waiting_at)}`;
  fill(
    panel.aside,
    `${counted(totals.nodes, "node")} · ${counted(totals.allocations, "allocation")}`,
  );
  const none = view.job || view.node ? "No node passes the filters" : "There are no nodes";
  fill(
    panel.body,
    waiting.length > 0 && [
      h("h3", {}, `Waiting${later || ""}`, pager(waitingPaging, "jobs", jobPages.turn)),
      h("ul.waiting", {}, waiting.map(waitingRow)),
    ],
    nodes.length
      ? [
          h("h3", {}, "Nodes", pager(paging, "nodes", nodePages.turn)),
          h(
            "ul.nodes",
            {},
            totals.nodes > 1 && h("li.total", {}, h("div.name", {}, "Total"), meters(totals)),
            nodes.map(nodeRow),
          ),
        ]
      : note(`${none} at this point.`),
  );
}

function name(kind, id) {
  const subject = `${kind}:${id}`;
  const attributes = { title: id, "aria-pressed": String(view.select === subject) };
  return button(".plain", subject, () => select(subject), attributes, id);
}

function waitingRow({ job, wait, reasons, hidden_reasons: hidden }) {
  return h(
    "li",
    {},
    h(
      "div.name",
      {},
      name("job", job),
      badge(wait, WAITS[wait]),
      hidden > 0 &&
        button(
          ".link",
          `reasons ${job}`,
          () => select(`job:${job}`),
          {},
          counted(hidden, "more reason"),
        ),
    ),
    reasons.map((reason) => h("p", {}, reason)),
  );
}

function nodeRow(node) {
  return h(
    "li",
    { class: node.name.length > SHORT_NAME && "long" },
    h(
      "div.name",
      {},
      name("node", node.name),
      node.standing === "ready"
        ? h("span.faint", {}, counted(node.allocations, "allocation"))
        : badge(node.standing),
    ),
    meters(node),
    ports(node),
    heldFor(node),
  );
}

/** The node's own answer names every hold. */
function heldFor({ name, held_for: [first, ...others] }) {
  const text = `held for ${first}${others.length ? ` and ${number(others.length)} more` : ""}`;
  const open = () => select(others.length ? `node:${name}` : `job:${first}`);
  return first && h("div.ports", {}, button(".link", `held ${name}`, open, {}, text));
}

onChange(update);
