// An event as one line, in the log or in a chain of causes.

import { button, h } from "./dom.js";
import { moment, number, stamp, words } from "./format.js";
import { markSign } from "./signs.js";
import { view } from "./view.js";

/** Those past the point, whose time is `now`, are set back. */
export function eventLine({ position, time, code, mark, sentence }, now, onclick) {
  const when = stamp(time, now);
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
      h(
        "span.when",
        { class: when.includes(" ") && "dated" },
        h("b", {}, number(position)),
        h("time", {}, when),
      ),
    ),
  );
}
