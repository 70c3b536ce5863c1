// The rail that stands for the whole log, and the point on it.

import { byId, fill } from "./dom.js";
import { moment, number, percent } from "./format.js";
import { land, step } from "./moves.js";
import { onChange, scrub, toggleLive, view } from "./view.js";

const slider = byId("slider");

export function drawEnds({ times: [first, last], start, end, archived }) {
  const cut = start
    ? `Events before ${number(start)} are archived; give --archive to see them`
    : "";
  fill(
    byId("first-time"),
    first && moment(first),
    archived > 0 &&
      ` · ${cut || `up to event ${number(archived)}, the log is read from its archive`}`,
  );
  fill(byId("last-time"), last && moment(last));
  byId("archived").hidden = !archived;
  byId("archived").style.width = percent(archived / (end || 1));
}

/** `here` is the event at the point, if there is one and it could be read. */
export function drawTime(here, commitEnd) {
  const beginning = view.end ? "Before the first event" : "The log is empty";
  const nothing = view.at ? "Time unknown" : beginning;
  fill(byId("time"), here ? `${moment(here.time)} UTC` : nothing);
  if (here) slider.setAttribute("aria-valuetext", `${here.position}: ${here.sentence}`);
  else slider.removeAttribute("aria-valuetext");
  const isInside = here && here.position !== commitEnd;
  byId("inside").hidden = !isInside;
  fill(byId("inside"), isInside && `inside a commit, which ends at ${number(commitEnd)}`);
}

/** A page that hears nothing is not live. */
export function drawSilence(isSilent) {
  byId("live").classList.toggle("silent", isSilent);
  fill(byId("live"), isSilent ? "No answer" : "Live");
}

/** Shade the part of the log that the timeline shows. */
export function drawWindow(low, high) {
  const shade = byId("window");
  shade.hidden = low <= view.start && high >= view.end;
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
slider.addEventListener("pointerup", () => land(slider.valueAsNumber));
byId("inside").addEventListener("click", () => land(view.at, { select: view.select }));
byId("live").addEventListener("click", toggleLive);
byId("back").addEventListener("click", () => step(-1));
byId("forward").addEventListener("click", () => step(1));
