// The rail that stands for the whole log, and the point on it.

import { byId, fill } from "./dom.js";
import { day, moment, number, percent } from "./format.js";
import { change, onChange, scrub, view } from "./view.js";

const slider = byId("slider");
let today = null;

export const dayShown = () => today;
export const step = (by) => scrub(view.at + by);
export const toggleLive = () => change({ live: !view.live });

export function drawEnds([first, last]) {
  fill(byId("first-time"), first && moment(first));
  fill(byId("last-time"), last && moment(last));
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

onChange(() => {
  slider.max = view.end;
  slider.value = view.at;
  slider.style.setProperty("--done", percent(view.at / (view.end || 1)));
  fill(byId("position"), `event ${number(view.at)} of ${number(view.end)}`);
  byId("live").setAttribute("aria-pressed", view.live);
});

slider.addEventListener("input", () => scrub(slider.valueAsNumber));
byId("live").addEventListener("click", toggleLive);
byId("back").addEventListener("click", () => step(-1));
byId("forward").addEventListener("click", () => step(1));
