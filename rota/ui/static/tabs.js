// The largest panel shows one of several views.

import { byId } from "./dom.js";
import { onChange, view, visit } from "./view.js";

const tabs = [...byId("tabs").children];

/** A comparison begins at the point where it is asked for. */
export function showTab(show) {
  visit({ show, ...(show === "compare" && { against: view.against ?? view.at }) });
}

onChange(() => {
  for (const tab of tabs) {
    tab.setAttribute("aria-pressed", tab.value === view.show);
    byId(tab.value).hidden = tab.value !== view.show;
  }
});

for (const tab of tabs) tab.addEventListener("click", () => showTab(tab.value));
