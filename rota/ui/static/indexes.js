// An array as a map of its indexes. A cell of several looks like the worst of them.

import { button, h } from "./dom.js";
import { number } from "./format.js";
import { section } from "./sections.js";
import { select, visit } from "./view.js";

const TAB_STOPS = 20;

export function indexMap({ group, groups, count, first, size, cells, runs, tally }) {
  const isPart = cells.length * size < count;
  let stops = 0;
  const cell = ([standing, mix], at) => {
    const low = first + at * size;
    const high = Math.min(count, low + size) - 1;
    const title = `${group}[${low}]${high > low ? ` to [${high}]` : ""}: ${mix || standing}`;
    const open = size > 1 ? () => visit({ index: low }) : () => select(`allocation:${runs[low]}`);
    if (size === 1 && !runs[low]) return h("i", { "data-index": standing, title });
    // The keyboard stops at the first failures, and finds any other index through the search.
    const tabindex = standing === "failed" && stops++ < TAB_STOPS ? 0 : -1;
    const attributes = { "data-index": standing, title, "aria-label": title, tabindex };
    return button("", `index ${at}`, open, attributes);
  };
  const choose = (name) =>
    button(
      ".plain",
      `group ${name}`,
      () => visit({ group: name, index: null }),
      { "aria-pressed": String(name === group) },
      name,
    );
  return section(
    "Indexes",
    groups.length > 1 && h("p.related", {}, groups.map(choose)),
    h("div.indexes", { class: cells.length <= 200 && "few" }, cells.map(cell)),
    h(
      "p.faint",
      {},
      size > 1 && `Each cell holds ${number(size)} indexes. Click one to see them.`,
      isPart && [
        `Indexes ${number(first)} to ${number(first + cells.length - 1)}. `,
        button(
          ".link",
          "all indexes",
          () => visit({ index: null }),
          {},
          `Show all ${number(count)}`,
        ),
      ],
    ),
    h(
      "ul.legend",
      {},
      Object.entries(tally).map(([standing, total]) =>
        h("li", {}, h("i", { "data-index": standing }), `${number(total)} ${standing}`),
      ),
    ),
  );
}
