// A node's resources and ports, as the cluster and the inspector show them.

import { button, h } from "./dom.js";
import { counted, number, percent } from "./format.js";
import { select } from "./view.js";

const OVER = "Over 100%: new work waits for old work to end, or a node shrank.";

/** A resource's name of up to three letters is an initialism. */
export const spelt = (name) => (name.length <= 3 ? name.toUpperCase() : name);

/** A meter for each resource that is on offer. `exact` gives amounts in place of shares. */
export function meters({ resources }, { exact = false } = {}) {
  return h(
    "div.meters",
    {},
    resources.map(({ name: word, unit, used, has }) => {
      const name = spelt(word).replace(/^./, (letter) => letter.toUpperCase());
      const amounts = `${number(used)} of ${number(has)} ${unit}`.trim();
      return h(
        "div.meter",
        { title: `${name}: ${amounts}`, class: used > has && "over" },
        h("span", {}, name, h("b", {}, exact ? amounts : `${Math.round((100 * used) / has)}%`)),
        gauge(used / has),
      );
    }),
    resources.some(({ used, has }) => used > has) && h("p.faint", {}, OVER),
  );
}

export const gauge = (fraction) =>
  h("i.gauge", {}, h("i", { style: { width: percent(Math.max(0, Math.min(1, fraction))) } }));

export function ports({ name, ports, hidden_ports: hidden }) {
  return (
    ports.length > 0 &&
    h(
      "div.ports",
      {},
      ports.map(({ port, holders, collides }) => {
        const who = holders.map((holder) => holder ?? "the node's reservation").join(" and ");
        const subject = holders[0] ? `allocation:${holders[0]}` : `node:${name}`;
        return button(
          ".port",
          `${name} ${port}`,
          () => select(subject),
          {
            class: collides && "collides",
            title: `Port ${port} is held by ${who}`,
          },
          `:${port}`,
          collides && " taken twice",
        );
      }),
      hidden > 0 &&
        button(
          ".port",
          `${name} more`,
          () => select(`node:${name}`),
          { title: counted(hidden, "more port") },
          `+${number(hidden)}`,
        ),
    )
  );
}
