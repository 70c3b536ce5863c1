// The box that takes a time or a position.

import { ask } from "./api.js";
import { byId } from "./dom.js";
import { notify } from "./notice.js";
import { dayShown } from "./scrubber.js";
import { jump, view } from "./view.js";

const TIME_OF_DAY = /^([01]?\d|2[0-3])(:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?)$/;
const when = byId("jump").elements.when;

export const focusJump = () => when.select();

/** A time of day means one on the point's date, which the server does not know. */
function dated(typed) {
  const [, hour, rest] = typed.match(TIME_OF_DAY) ?? [];
  const date = dayShown() ? `${dayShown()}T` : "";
  return hour ? `${date}${hour.padStart(2, "0")}${rest}` : typed;
}

async function jumpToTyped(event) {
  event.preventDefault();
  const typed = when.value.trim();
  if (!typed) return;
  try {
    const { position } = await ask("position", { when: dated(typed) });
    jump(position, { end: Math.max(view.end, position) });
    when.value = "";
    byId("slider").focus();
  } catch (error) {
    notify(error.message);
  }
}

byId("jump").addEventListener("submit", jumpToTyped);
