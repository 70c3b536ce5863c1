// What needs somebody at the point. A click leads to its cause.

import { address } from "./api.js";
import { button, fill, h } from "./dom.js";
import { moment, number } from "./format.js";
import { Panel, pager } from "./panel.js";
import { badge } from "./signs.js";
import { land } from "./moves.js";
import { change, onChange, view, visit } from "./view.js";

const panel = new Panel("attention", draw, { looks: () => view.select });

function draw({ items, paging, searched }) {
  const turn = (attention) => change({ attention });
  fill(panel.aside, pager(paging, "", turn));
  const unsearched = searched && `Anomalies were sought up to event ${number(searched)}.`;
  fill(
    panel.body,
    items.length ? h("ul", {}, items.map(card)) : h("p.calm", {}, "Nothing at this point."),
    unsearched && h("p.faint", {}, unsearched),
  );
}

function card(item) {
  const { tone, subject, title, sentence, time, position, others, in_pipeline: inPipeline } = item;
  const changes = { select: subject, ...(inPipeline && { show: "pipeline" }) };
  if (position) changes.attention = null; // the list is another there
  return h(
    "li",
    {},
    button(
      ".card",
      subject || title,
      () => (position ? land(position, changes) : visit(changes)),
      {
        "data-tone": tone,
        "aria-pressed": String(subject !== "" && view.select === subject),
        title: sentence,
      },
      h(
        "span.name",
        {},
        h("b", {}, title),
        badge(tone),
        others > 0 && h("small", {}, `and ${number(others)} like it`),
        time && h("time", {}, moment(time)),
      ),
      h("span.sentence", {}, sentence),
    ),
  );
}

onChange(() => panel.show(address("attention", { at: view.at, page: view.attention })));
