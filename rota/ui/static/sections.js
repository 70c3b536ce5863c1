// The parts of an answer to "why". Each is nothing if it has nothing to show.

import { button, h } from "./dom.js";
import { clock, duration, moment, number } from "./format.js";
import { eventLine } from "./lines.js";
import { gauge } from "./resources.js";
import { spelt } from "./resources.js";
import { badge } from "./signs.js";
import { jump, select } from "./view.js";

const BUDGETS = { reschedule_budget: "Reschedules", preemption_budget: "Preemptions" };

export const section = (title, ...content) =>
  h("section", { "aria-label": title }, h("h3", {}, title), content);

export const rest = (count, noun) => count > 0 && h("p.faint", {}, `and ${number(count)} ${noun}`);

export const isBudget = (finding) => finding.code in BUDGETS;
const isLimited = (budget) => budget.facts.limit !== "unlimited";

export function findings(found) {
  return (
    found.length > 0 &&
    h(
      "ul.findings",
      {},
      found.map(({ sentence, position }, index) =>
        h(
          "li",
          {},
          sentence,
          " ",
          position &&
            button(
              ".link",
              `finding ${index}`,
              () => jump(position),
              {},
              `event ${number(position)}`,
            ),
        ),
      ),
    )
  );
}

export function chain({ steps, earlier }) {
  return (
    steps.length > 0 &&
    section(
      "Chain of causes",
      earlier && h("p.faint", {}, "Earlier causes are left out. The first step leads on to them."),
      h(
        "ol.lines.chain",
        {},
        steps.map((step) => eventLine(step, () => jump(step.position))),
      ),
    )
  );
}

export function budgets(found) {
  return (
    found.length > 0 &&
    section(
      "Budgets",
      h(
        "div.budgets",
        {},
        found.map((finding) => {
          const { used, limit } = finding.facts;
          return h(
            "div.budget",
            { title: finding.sentence },
            h("span", {}, BUDGETS[finding.code]),
            h(
              "strong",
              {},
              number(used),
              h("small", {}, isLimited(finding) ? ` of ${limit}` : " (no limit)"),
            ),
            isLimited(finding) && gauge(limit ? used / limit : 1),
          );
        }),
      ),
      found.filter(isLimited).map(({ sentence }) => h("p.faint", {}, sentence)),
    )
  );
}

export function tracker({ attempts, total, annotation }) {
  const rows = attempts.map(({ time, allocation, node, delay }) =>
    h(
      "tr",
      {},
      h("td", { title: moment(time) }, clock(time)),
      h("td", {}, subjectLink("allocation", allocation)),
      h("td", {}, subjectLink("node", node)),
      h("td", {}, duration(delay)),
    ),
  );
  return section(
    "Tracker",
    rows.length
      ? table(["Rescheduled", "Replacing", "From", "Delay"], rows)
      : h("p.faint", {}, "No reschedule is on record."),
    rest(total - attempts.length, "earlier, which the policy no longer needs"),
    annotation && h("p", {}, "Annotation: ", h("code", {}, annotation)),
  );
}

/** The best nodes for a placement, each with the terms of its score. */
export function scores({ name, node: chosen, scores }) {
  const best = Math.max(1, ...scores.map(({ score }) => score));
  return (
    scores.length > 0 &&
    section(
      "Scores",
      name && h("p.faint", {}, `The best nodes for ${name}`),
      h(
        "ul.scores",
        {},
        scores.map(({ node, score, terms }) =>
          h(
            "li",
            {},
            h("div.name", {}, subjectLink("node", node), node === chosen && badge("chosen")),
            gauge(score / best),
            h("b", {}, score.toFixed(3)),
            h(
              "p.faint",
              {},
              terms.map(([term, value]) => `${term} ${value.toFixed(3)}`).join(" · "),
            ),
          ),
        ),
      ),
    )
  );
}

export function allocations({ allocations = [], hidden_allocations: hidden, kind }) {
  const rows = allocations.map(({ id, name, node, status }) =>
    h(
      "tr",
      {},
      h("td", {}, subjectLink("allocation", id, name)),
      h("td", {}, kind === "job" ? subjectLink("node", node) : id),
      h("td", {}, badge(status)),
    ),
  );
  return (
    rows.length > 0 &&
    section(
      "Allocations",
      table(["Name", kind === "job" ? "Node" : "Id", "Status"], rows),
      rest(hidden, "more"),
    )
  );
}

export function claim({ resources, ports, devices }) {
  return section(
    "Resources",
    h(
      "p",
      {},
      [
        ...resources.map(
          ({ name, unit, used }) => `${number(used)} ${unit && `${unit} of `}${spelt(name)}`,
        ),
        ...ports.map(({ label, port }) => `${label} on port ${port}`),
        ...devices.map(({ name, index, share }) => `${share / 1000} of ${name} ${index}`),
      ].join(" · "),
    ),
  );
}

export const subjectLink = (kind, id, text = id) =>
  button(".link", `${kind}:${id}`, () => select(`${kind}:${id}`), {}, text);

const table = (headings, rows) =>
  h(
    "table",
    {},
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        headings.map((each) => h("th", { scope: "col" }, each)),
      ),
    ),
    h("tbody", {}, rows),
  );
