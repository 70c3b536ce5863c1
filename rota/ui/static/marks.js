// The marks on the rail, where something went wrong, and stepping between them.

import { byId, fill, h } from "./dom.js";
import { counted, number, percent } from "./format.js";
import { land, stepToMark } from "./moves.js";
import { MARKS, markSign } from "./signs.js";

export function drawMarks({ end, marks }) {
  const kinds = Object.entries(marks).filter(([, clusters]) => clusters.length);
  const rows = kinds.map(([kind, clusters]) => {
    const most = Math.max(...clusters.map(([, count]) => count));
    return clusters.map((cluster) => mark(kind, cluster, most, end));
  });
  fill(
    byId("marks"),
    (areApart(marks, end) ? [rows] : rows).map((row) => h("div", {}, row)),
  );
  fill(
    byId("mark-legend"),
    // Only a recording can have gaps.
    Object.entries(MARKS)
      .filter(([kind]) => kind !== "gap" || marks.gap.length)
      .map(([kind, name]) => {
        const total = marks[kind].reduce((sum, [, count]) => sum + count, 0);
        const text = counted(total, name.toLowerCase());
        return h("li", { class: !total && "none" }, h(`i.sign.${kind}`), text);
      }),
  );
}

/** Marks that would not hide one another can share a row. */
function areApart(marks, end) {
  const positions = Object.values(marks)
    .flat()
    .map(([position]) => position);
  positions.sort((a, b) => a - b);
  return positions.every(
    (position, index) => !index || position - positions[index - 1] > end / 100,
  );
}

/** Its size tells how many it stands for, beside the `most` that any of its kind does. */
function mark(kind, [position, count], most, end) {
  const sign = markSign(kind);
  sign.style.scale = 0.5 + 0.5 * Math.sqrt(count / most);
  const title =
    `${counted(count, MARKS[kind].toLowerCase())}, ${count > 1 ? "from" : "at"} ` +
    `event ${number(position)}`;
  // The keyboard has [ and ], which beat hundreds of tab stops.
  return h(
    "button.mark",
    {
      title,
      "aria-label": title,
      tabindex: -1,
      style: { left: percent(position / end) },
      onclick: () => land(position, { select: `event:${position}` }),
    },
    sign,
  );
}

byId("previous-mark").addEventListener("click", () => stepToMark(false));
byId("next-mark").addEventListener("click", () => stepToMark(true));
