// The log around the point, newest first.

import { address } from "./api.js";
import { button, fill, h } from "./dom.js";
import { clock, moment, number, words } from "./format.js";
import { Panel, note } from "./panel.js";
import { drawTime } from "./scrubber.js";
import { markSign } from "./signs.js";
import { jump, onChange, showEvent, view } from "./view.js";

const panel = new Panel("events", draw, { onFailure: () => drawTime(null) });
let drawnAt;

/** An event as a button. Those past the point are set back. */
export function eventLine({ position, time, code, mark, sentence }, onclick) {
  return h(
    "li",
    { class: position > view.at && "ahead" },
    button(
      ".event",
      `event ${position}`,
      onclick,
      {
        "aria-current": position === view.at && "step",
        title: `${words(code)}, ${moment(time)}`,
      },
      h("span.node", {}, mark ? markSign(mark) : h("i.dot")),
      h("span.sentence", {}, sentence),
      h("span.when", {}, h("b", {}, number(position)), clock(time)),
    ),
  );
}

function draw({ position, here, events, older }) {
  drawTime(here);
  const isFiltered = view.job || view.node || view.type;
  fill(panel.aside, isFiltered ? "filtered, newest first" : "newest first");
  fill(
    panel.body,
    h(
      "ol.lines",
      {},
      events.map((each) => eventLine(each, () => showEvent(each.position))),
    ),
    !events.length &&
      note(isFiltered ? "No event passes the filters." : "There are no events yet."),
    older && button(".link.older", "older", () => jump(older), {}, "Go to earlier events"),
  );
  if (position !== drawnAt && !view.live) panel.body.scrollTop = 0;
  drawnAt = position;
}

onChange(() => {
  const { at, job, node, type, end } = view;
  panel.show(address("events", { at, job, node, type, end }));
});
