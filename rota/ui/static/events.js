// The log around the point, newest first.

import { address } from "./api.js";
import { button, fill, h } from "./dom.js";
import { eventLine } from "./lines.js";
import { Panel, note } from "./panel.js";
import { drawTime } from "./scrubber.js";
import { jump, onChange, showEvent, view } from "./view.js";

const panel = new Panel("events", draw, { onFailure: () => drawTime(null) });
let drawnAt;

function draw({ position, commit_end: commitEnd, here, events, older }) {
  drawTime(here, commitEnd);
  const isFiltered = view.job || view.node || view.type;
  fill(panel.aside, isFiltered ? "filtered, newest first" : "newest first");
  fill(
    panel.body,
    h(
      "ol.lines",
      {},
      events.map((each) => eventLine(each, here?.time, () => showEvent(each.position))),
    ),
    !events.length &&
      note(isFiltered ? "No event passes the filters." : "There are no events yet."),
    older && button(".link.older", "older", () => jump(older), {}, "Go to earlier events"),
  );
  if (position !== drawnAt && !view.live) scrollToPoint();
  drawnAt = position;
}

/** From the top, unless the events ahead would push the point's out of sight. */
function scrollToPoint() {
  const { body } = panel;
  const line = body.querySelector("[aria-current]");
  body.scrollTop = line ? line.offsetTop + line.offsetHeight - body.clientHeight : 0;
}

onChange(() => {
  const { at, job, node, type, end } = view;
  panel.show(address("events", { at, job, node, type, end }));
});
