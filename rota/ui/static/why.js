// The inspector: all about what is selected, or else about the commit at the point.

import { address } from "./api.js";
import { changes } from "./changes.js";
import { button, fill, h } from "./dom.js";
import { moment, number, split, words } from "./format.js";
import { indexMap } from "./indexes.js";
import { eventLine } from "./lines.js";
import { followOutput, output } from "./output.js";
import { Panel } from "./panel.js";
import { meters, ports } from "./resources.js";
import * as parts from "./sections.js";
import { badge } from "./signs.js";
import { jump, onChange, select, showEvent, view, visit } from "./view.js";

const panel = new Panel("why", draw, { looks: () => [view.job, view.node, view.show, view.live] });
let drawn = "";
let followed = null;
let showsFields = false;

function draw(about) {
  const subject = about.kind === "event" ? "" : `${about.kind}:${about.id}`;
  const close = button(".quiet", "close", () => select(""), { title: "Esc" }, "Show the commit");
  followOutput(about.has_output ? about.id : null, () => panel.redraw());
  fill(panel.aside, view.select ? close : "Click anything to see why");
  fill(panel.body, subject ? subjectParts(about, subject) : eventParts(about));
  if (subject !== drawn) panel.body.scrollTop = 0;
  drawn = subject;
}

/** While the point walks back along a chain, the chain stays whole, so there is a way forward. */
function chainFor(subject, { steps = [], earlier, asked_at: position = view.at, time }) {
  const isOnIt =
    followed?.subject === subject &&
    position < followed.position &&
    followed.steps.some(
      (step, index) => step.position === position && (index || !followed.earlier),
    );
  if (!isOnIt) followed = { subject, position, steps, earlier };
  return parts.chain(followed, time);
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
    parts.rest(event.hidden_subjects, "more subjects"),
    h("p.summary", {}, event.sentence),
    event.choices.map(parts.scores),
    event.commit?.length > 0 &&
      parts.section(
        "In this commit",
        h(
          "ol.lines.chain",
          {},
          event.commit.map((each) => eventLine(each, event.time, () => showEvent(each.position))),
        ),
        parts.rest(event.hidden_events, "more events"),
      ),
    changes(event),
    chainFor("", event.steps.length > 1 ? event : {}),
    h(
      "details",
      { open: showsFields && "", ontoggle: remember },
      h("summary", { "data-key": "fields" }, "As recorded"),
      h("pre", {}, JSON.stringify(event.fields, null, 2)),
      event.is_cut && parts.offer("Show more of its lists", "fields"),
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
    about.in_pipeline &&
      view.show !== "pipeline" &&
      button(".link", "graph", () => visit({ show: "pipeline" }), {}, "Show its pipeline"),
  );
  if (!findings) return [head, notYet(about), chainFor(subject, about)];
  const facts = (code) => findings.find((each) => each.code === code)?.facts;
  const [chosen, reschedules] = [facts("chosen"), facts("reschedule_budget")];
  const reasons = parts.findings(
    findings.filter(
      (each) => each.sentence !== about.summary && !(isAllocation && parts.isBudget(each)),
    ),
  );
  return [
    head,
    h("p.summary", {}, about.summary),
    about.culprit &&
      button(
        ".primary.culprit",
        "culprit",
        () => select(`allocation:${about.culprit}`),
        {},
        `Open the failing run, ${about.culprit}`,
      ),
    about.has_output && output(id),
    about.array && indexMap(about.array),
    reasons && (about.has_output || about.array ? parts.section("Findings", reasons) : reasons),
    isAllocation && parts.budgets(findings.filter(parts.isBudget), about.retries),
    isAllocation && reschedules && parts.tracker(reschedules.tracker, about.time),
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
  const { at, more, group, index } = view;
  if (kind === "event") panel.show(address("event", { at: id, more }));
  else if (view.select) panel.show(address("why", { at, kind, id, more, group, index }));
  else if (at > view.start) panel.show(address("commit", { at, more }));
  else if (at) panel.say("What came before is archived. Step forward with →.");
  else panel.say(view.end ? "Nothing has happened yet. Step forward with →." : "No events yet.");
});
