// The whole history on one rail, and the ways to move along it.

import { ask } from "./api.js";
import { byId, fill, h } from "./dom.js";
import { counted, day, moment, number, percent } from "./format.js";
import { MARKS, markSign } from "./signs.js";
import { change, jump, onChange, scrub, showEvent, view } from "./view.js";

const TIME_OF_DAY = /^(\d{1,2})(:\d\d(?::\d\d(?:\.\d+)?)?)$/;
const slider = byId("slider");
const when = byId("jump").elements.when;
let today = null;

export const step = (by) => scrub(view.at + by);
export const toggleLive = () => change({ live: !view.live });
export const focusJump = () => when.select();

export async function stepToMark(forward) {
  try {
    const { position } = await ask("mark", { at: view.at, forward });
    if (position !== null) showEvent(position);
  } catch (error) {
    complain(error.message);
  }
}

export function drawOutline({ end, times, marks }) {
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
    Object.entries(MARKS).map(([kind, name]) => {
      const total = marks[kind].reduce((sum, [, count]) => sum + count, 0);
      const text = counted(total, name.toLowerCase());
      return h("li", { class: !total && "none" }, h(`i.sign.${kind}`), text);
    }),
  );
  fill(byId("first-time"), times[0] && moment(times[0]));
  fill(byId("last-time"), times[1] && moment(times[1]));
}

/** `here` is the event at the point, if there is one and it could be read. */
export function drawTime(here) {
  today = here && day(here.time);
  const beginning = view.end ? "Before the first event" : "The log is empty";
  const nothing = view.at ? "Time unknown" : beginning;
  fill(byId("time"), here ? `${moment(here.time)} UTC` : nothing);
  if (here) slider.setAttribute("aria-valuetext", `${here.position}: ${here.sentence}`);
  else slider.removeAttribute("aria-valuetext");
}

/** Shade the part of the log that the timeline shows. */
export function drawWindow(low, high) {
  const shade = byId("window");
  shade.hidden = low === 0 && high >= view.end;
  shade.style.left = percent(low / view.end);
  shade.style.right = percent(Math.max(0, 1 - high / view.end));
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
      onclick: () => showEvent(position),
    },
    sign,
  );
}

async function jumpToTyped(event) {
  event.preventDefault();
  const typed = when.value.trim();
  const [, hour, rest] = typed.match(TIME_OF_DAY) ?? [];
  const date = today ?? day(byId("first-time").textContent);
  try {
    const text = hour ? `${date}T${hour.padStart(2, "0")}${rest}` : typed;
    const { position } = await ask("position", { when: text });
    jump(position, { end: Math.max(view.end, position) });
    when.value = "";
    slider.focus();
  } catch (error) {
    complain(error.message);
  }
}

export function complain(message) {
  fill(byId("jump-error"), message);
  byId("jump-error").hidden = !message;
}

onChange(() => {
  slider.max = view.end;
  slider.value = view.at;
  slider.style.setProperty("--done", percent(view.at / (view.end || 1)));
  fill(byId("position"), `event ${number(view.at)} of ${number(view.end)}`);
  byId("live").setAttribute("aria-pressed", view.live);
  if (!view.live) complain("");
});

slider.addEventListener("input", () => scrub(slider.valueAsNumber));
byId("jump").addEventListener("submit", jumpToTyped);
when.addEventListener("input", () => complain(""));
when.addEventListener("blur", () => complain(""));
byId("live").addEventListener("click", toggleLive);
byId("back").addEventListener("click", () => step(-1));
byId("forward").addEventListener("click", () => step(1));
byId("previous-mark").addEventListener("click", () => stepToMark(false));
byId("next-mark").addEventListener("click", () => stepToMark(true));
