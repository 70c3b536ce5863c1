// The keyboard. One table serves both the shortcuts and their list.

import { compareFromHere } from "./compare.js";
import { byId, fill, h } from "./dom.js";
import { focusJump } from "./jump.js";
import { land, step, stepToMark } from "./moves.js";
import { focusSearch } from "./search.js";
import { showTab } from "./tabs.js";
import { toggleGrouping, zoom } from "./timeline.js";
import { scrub, select, toggleLive, view } from "./view.js";

const help = () => byId("keys").showModal();
const stride = (event) => (event.shiftKey ? 10 : 1);

/** A timeline has hundreds of bars, which Tab alone would have to pass. */
const PANELS = ["attention", null, "cluster", "events", "why"];
const goToPanel = (id) => () =>
  byId(id ?? view.show)
    .querySelector(".body")
    .focus();

const SHORTCUTS = [
  [
    ["←", "→"],
    "Step by one commit, or by ten with Shift",
    {
      ArrowLeft: (event) => step(-stride(event)),
      ArrowRight: (event) => step(stride(event)),
    },
  ],
  [
    [",", "."],
    "Step by one event",
    { ",": () => scrub(view.at - 1), ".": () => scrub(view.at + 1) },
  ],
  [
    ["[", "]"],
    "Previous or next mark",
    {
      "[": () => stepToMark(false),
      "]": () => stepToMark(true),
    },
  ],
  [
    ["Home", "End"],
    "First or last event",
    { Home: () => land(view.start || 1), End: () => scrub(view.end) },
  ],
  [["J"], "Jump to a time or position", { j: focusJump }],
  [["L"], "Follow live", { l: toggleLive }],
  [["/"], "Search", { "/": focusSearch }],
  [
    ["T", "P", "Q"],
    "Show the timeline, the pipeline or the queues",
    { t: () => showTab("timeline"), p: () => showTab("pipeline"), q: () => showTab("queues") },
  ],
  [["C"], "Compare with this point", { c: compareFromHere }],
  [["G"], "Group by job or by node", { g: toggleGrouping }],
  [
    ["+", "-"],
    "Zoom the timeline and the queues",
    {
      "+": () => zoom(1 / 3),
      "=": () => zoom(1 / 3),
      "-": () => zoom(3),
    },
  ],
  [
    ["0", "1", "2", "3", "4"],
    "Go to attention, the view, cluster, events or why",
    Object.fromEntries(PANELS.map((id, index) => [index, goToPanel(id)])),
  ],
  [["Esc"], "Clear the selection", { Escape: () => select("") }],
  [["?"], "This list", { "?": help }],
];
const ACTIONS = Object.assign({}, ...SHORTCUTS.map(([, , actions]) => actions));

function onKey(event) {
  // Many layouts type [ and ] with AltGr or Option, so Alt bars only the browser's own arrows.
  const isBrowsers =
    event.metaKey ||
    (event.ctrlKey && !event.altKey) ||
    (event.altKey && !"[]".includes(event.key));
  if (isBrowsers || document.querySelector("dialog[open]")) return;
  if (event.target.matches("input:not([type=range]), select")) {
    if (event.key === "Escape") byId("slider").focus();
    return;
  }
  const action = ACTIONS[event.key] ?? ACTIONS[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  action(event);
}

fill(
  byId("keys").querySelector("dl"),
  SHORTCUTS.map(([keys, meaning]) => [
    h(
      "dt",
      {},
      keys.map((key) => h("kbd", {}, key)),
    ),
    h("dd", {}, meaning),
  ]),
);
document.addEventListener("keydown", onKey);
byId("help").addEventListener("click", help);
