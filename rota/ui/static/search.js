// The search box, and the filters beside it.

import { ask } from "./api.js";
import { byId, fill, h } from "./dom.js";
import { moment, number } from "./format.js";
import { land } from "./moves.js";
import { onChange, select, view, visit } from "./view.js";

const [box, list, form] = [byId("search"), byId("hits"), byId("filters")];
const KINDS = { message: "failure", type: "event type", more: "", remark: "" };
let [hits, active, factor, searching] = [[], 0, 1, Promise.resolve()];

export const focusSearch = () => box.select();

export function drawTypes(types) {
  const options = types.map((type) => h("option", { value: type }, type));
  fill(form.elements.type, h("option", { value: "" }, "All events"), options);
  form.elements.type.value = view.type;
}

/** `more` multiplies the hits of each kind, and `from` is the one to be on. */
async function search(more = 1, from = 0) {
  const text = box.value.trim();
  if (!text) return close();
  let [found, remark] = [[], `Nothing in the log matches “${text}”.`];
  try {
    found = await ask("search", { text, at: view.at, more });
  } catch (error) {
    remark = error.message;
  }
  if (text !== box.value.trim() || document.activeElement !== box) return;
  [hits, active, factor] = [found, Math.max(0, Math.min(from, found.length - 1)), more];
  fill(list, hits.length ? hits.map(option) : h("li.faint", {}, remark));
  setOpen(true);
  highlight();
}

function option(hit, index) {
  return h(
    "li",
    { id: `hit-${index}`, role: "option", class: hit.kind, onclick: () => choose(hit) },
    h("span", {}, hit.label),
    h("small", {}, KINDS[hit.kind] ?? hit.kind),
    hit.time && h("p.faint", {}, whereabouts(hit)),
  );
}

function whereabouts({ job, time, position, times }) {
  const latest = times > 1 ? `${number(times)} times, last in ` : "";
  return `${latest}${job} · ${moment(time)} · event ${number(position)}`;
}

function highlight() {
  hits.forEach((_, index) => list.children[index].setAttribute("aria-selected", index === active));
  box.setAttribute("aria-activedescendant", hits.length ? `hit-${active}` : "");
  list.children[active].scrollIntoView({ block: "nearest" });
}

function choose(hit) {
  const { kind, id, position } = hit;
  if (kind === "remark") return;
  if (kind === "more") return (searching = search(Math.min(1000, factor * 4), hits.indexOf(hit)));
  box.value = "";
  byId("slider").focus();
  if (kind === "type") visit({ type: id });
  else if (kind === "message") land(position, { select: `event:${position}` });
  else if (position > view.at) land(position, { select: `${kind}:${id}` });
  else select(`${kind}:${id}`);
}

function setOpen(isOpen) {
  list.hidden = !isOpen;
  box.setAttribute("aria-expanded", isOpen);
}

function close() {
  hits = [];
  setOpen(false);
}

async function onKey(event) {
  const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (move && hits.length) {
    event.preventDefault();
    active = (active + move + hits.length) % hits.length;
    highlight();
  } else if (event.key === "Enter") {
    await searching; // a quick typist is ahead of the results
    if (hits.length) choose(hits[active]);
  }
}

/** A filter suggests names as it is typed into. If that fails, the panels say why. */
async function suggest({ target }) {
  if (!target.list) return;
  const found = await ask("search", { text: target.value, at: view.at }).catch(() => []);
  const names = found.filter(({ kind }) => kind === target.name);
  fill(
    target.list,
    names.map(({ id }) => h("option", { value: id })),
  );
}

onChange(() => {
  for (const name of ["job", "node", "type"]) {
    const field = form.elements[name];
    if (field.dataset.applied !== view[name]) field.value = field.dataset.applied = view[name];
    field.classList.toggle("set", Boolean(view[name]));
  }
  byId("clear-filters").hidden = !(view.job || view.node || view.type);
});

box.addEventListener("input", () => (searching = search()));
box.addEventListener("keydown", onKey);
box.addEventListener("blur", close);
list.addEventListener("mousedown", (event) => event.preventDefault()); // keep the box's focus
form.addEventListener("input", suggest);
form.addEventListener("focusin", suggest);
form.addEventListener("change", ({ target }) => visit({ [target.name]: target.value.trim() }));
form.addEventListener("submit", (event) => event.preventDefault());
byId("clear-filters").addEventListener("click", () => visit({ job: "", node: "", type: "" }));
