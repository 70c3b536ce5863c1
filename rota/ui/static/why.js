// The inspector: all about what is selected, or else about the event at the point.

import { address } from "./api.js";
import { changes } from "./changes.js";
import { button, fill, h } from "./dom.js";
import { moment, number, split, words } from "./format.js";
import { Panel } from "./panel.js";
import { meters, ports } from "./resources.js";
import * as parts from "./sections.js";
import { badge } from "./signs.js";
import { jump, onChange, select, view, visit } from "./view.js";

const panel = new Panel("why", draw, { looks: () => [view.job, view.node] });
let drawn = "";
let followed = null;
let showsFields = false;

function draw(about) {
  const subject = about.kind === "event" ? "" : `${about.kind}:${about.id}`;
  const close = button(".quiet", "close", () => select(""), { title: "Esc" }, "Show the event");
  fill(panel.aside, subject ? close : "Click anything to see why");
  fill(panel.body, subject ? subjectParts(about, subject) : eventParts(about));
  if (subject !== drawn) panel.body.scrollTop = 0;
  drawn = subject;
}

/** While the point walks back along a chain, the chain stays whole, so there is a way forward. */
function chainFor(subject, { steps = [], earlier, position = view.at }) {
  const isOnIt =
    followed?.subject === subject &&
    position < followed.position &&
    followed.steps.some(
      (step, index) => step.position === position && (index || !followed.earlier),
    );
  if (!isOnIt) followed = { subject, position, steps, earlier };
  return parts.chain(followed);
}

function heading(kind, title, detail, subjects, ...more) {
  return h(
    "header.subject",
    {},
    h("p.kind", {}, kind),
    h("h3", {}, title, detail),
    h(
      "p.related",
      {},
      subjects
        .map(split)
        .map(([kind, id]) => h("span", {}, `${kind} `, parts.subjectLink(kind, id))),
      more,
    ),
  );
}

function eventParts(event) {
  const kind = `Event ${number(event.position)} · ${moment(event.time)} · by ${event.actor}`;
  const remember = ({ target }) => (showsFields = target.open);
  return [
    heading(kind, words(event.code), null, event.subjects),
    h("p.summary", {}, event.sentence),
    event.choices.map(parts.scores),
    changes(event),
    chainFor("", event.steps.length > 1 ? event : { position: event.position }),
    h(
      "details",
      { open: showsFields && "", ontoggle: remember },
      h("summary", { "data-key": "fields" }, "As recorded"),
      h("pre", {}, JSON.stringify(event.fields, null, 2)),
    ),
  ];
}

function subjectParts(about, subject) {
  const { kind, id, title, status, findings } = about;
  const isAllocation = kind === "allocation";
  const only =
    !isAllocation &&
    view[kind] !== id &&
    button(".link", "only", () => visit({ [kind]: id }), {}, `Show only this ${kind}`);
  const replaces =
    about.replaces && h("span", {}, "replaces ", parts.subjectLink("allocation", about.replaces));
  const head = heading(
    isAllocation ? `Allocation ${id}` : kind,
    title,
    status && badge(status),
    about.subjects,
    replaces,
    only,
  );
  if (!findings) return [head, notYet(about), chainFor(subject, about)];
  const facts = (code) => findings.find((each) => each.code === code)?.facts;
  const [chosen, reschedules] = [facts("chosen"), facts("reschedule_budget")];
  return [
    head,
    h("p.summary", {}, about.summary),
    parts.findings(findings.filter((each) => !isAllocation || !parts.isBudget(each))),
    isAllocation && parts.budgets(findings.filter(parts.isBudget)),
    isAllocation && reschedules && parts.tracker(reschedules.tracker),
    about.node &&
      parts.section("Resources", meters(about.node, { exact: true }), ports(about.node)),
    chainFor(subject, about),
    isAllocation && chosen && parts.scores(chosen),
    about.claim && parts.claim(about.claim),
    parts.allocations(about),
  ];
}

function notYet({ begins }) {
  const go = button(".link", "begins", () => jump(begins), {}, `event ${number(begins)}`);
  return h("p.summary", {}, "It does not exist yet at this point. It appears at ", go, ".");
}

onChange(() => {
  const [kind, id] = split(view.select);
  if (view.select) panel.show(address("why", { at: view.at, kind, id }));
  else if (view.at) panel.show(address("event", { at: view.at }));
  else panel.say(view.end ? "Nothing has happened yet. Step forward with →." : "No events yet.");
});
