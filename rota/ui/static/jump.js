// The boxes that take a time or a position.

import { ask } from "./api.js";
import { byId } from "./dom.js";
import { notify } from "./notice.js";
import { jump, view } from "./view.js";

export const focusJump = () => byId("jump").elements.when.select();

/** The server reads what is typed. A time of day is one on the point's date. */
export function takesPoints(form, use) {
  const { when } = form.elements;
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const typed = when.value.trim().replace(/^event /i, "");
    if (!typed) return;
    try {
      const { position } = await ask("position", { when: typed, at: view.at });
      view.end = Math.max(view.end, position);
      use(position);
      when.value = "";
      byId("slider").focus();
    } catch (error) {
      notify(error.message);
    }
  });
}

takesPoints(byId("jump"), jump);
