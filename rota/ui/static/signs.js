// The sign that goes with each colour, so that colour is never the only signal.

import { h } from "./dom.js";

export const MARKS = {
  failure: "Failure",
  preemption: "Preemption",
  refusal: "Refused plan",
  collision: "Port collision",
};

export const SIGNS = {
  pending: "○",
  running: "▸",
  stopping: "◌",
  evicting: "▽",
  unknown: "?",
  completed: "✓",
  stopped: "■",
  failed: "✕",
  lost: "⊘",
  preempted: "▼",
};

export const WAITS = { backoff: "backoff", due: "queued", blocked: "blocked" };

export const markSign = (kind) => h(`i.sign.${kind}`, { role: "img", "aria-label": MARKS[kind] });

export const badge = (tone, text = tone) =>
  h("span.badge", { "data-tone": tone }, SIGNS[tone] && `${SIGNS[tone]} `, text);
