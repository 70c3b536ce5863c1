// The parts of an answer to "why". Each is nothing if it has nothing to show.

import { button, h } from "./dom.js";
import { duration, moment, number, stamp } from "./format.js";
import { eventLine } from "./lines.js";
import { gauge, spelt } from "./resources.js";
import { badge } from "./signs.js";
import { jump, select, showMore } from "./view.js";

const BUDGETS = { reschedule_budget: "Reschedules", preemption_budget: "Preemptions" };

export const section = (title, ...content) =>
  h("section", { "aria-label": title }, h("h3", {}, title), content);

/** How much is cut, and the way to it. */
export const rest = (count, noun, factor = "more") =>
  count > 0 && offer(`and ${number(count)} ${noun}`, noun, factor);

export const offer = (text, key, factor = "more") =>
  h(
    "p.faint",
    {},
    button(".link", `more ${key}`, () => showMore(factor), {}, text),
  );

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

export function chain({ steps, earlier }, now) {
  return (
    steps.length > 0 &&
    section(
      "Chain of causes",
      earlier && offer("Some causes are left out. Show more", "causes"),
      h(
        "ol.lines.chain",
        {},
        steps.map((step) => eventLine(step, now, () => jump(step.position))),
      ),
    )
  );
}

/** A preemption whose retry was refused is not among the `retries`. */
export function budgets(found, retries) {
  return (
    found.length > 0 &&
    section(
      "Budgets",
      h(
        "div.budgets",
        {},
        found.map((finding) => {
          const inRetries = finding.code === "preemption_budget" && isLimited(finding);
          const [used, limit] = [inRetries ? retries : finding.facts.used, finding.facts.limit];
          return h(
            "div.budget",
            { title: finding.sentence },
            h("span", {}, BUDGETS[finding.code]),
            h(
              "strong",
              {},
              number(used),
              h("small", {}, outOf(used, limit, inRetries ? " retries" : "")),
            ),
            isLimited(finding) && gauge(limit ? used / limit : 1),
          );
        }),
      ),
      found.filter(isLimited).map(({ sentence }) => h("p.faint", {}, sentence)),
    )
  );
}

/** A reschedule that was forced, or a limit that was lowered, leaves more used than is allowed. */
function outOf(used, limit, noun) {
  if (limit === "unlimited") return " (no limit)";
  return used > limit ? `${noun}, past the limit of ${limit}` : ` of ${limit}${noun}`;
}

export function tracker({ attempts, total, annotation }, now) {
  const rows = attempts.map(({ time, allocation, node, delay }) =>
    h(
      "tr",
      {},
      h("td", { title: moment(time) }, stamp(time, now)),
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
    total > attempts.length &&
      h(
        "p.faint",
        {},
        `and ${number(total - attempts.length)} earlier; “replaces” above leads to them`,
      ),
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
