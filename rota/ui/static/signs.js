// The sign that goes with each colour, so that colour is never the only signal.

import { h } from "./dom.js";

export const MARKS = {
  failure: "Failure",
  preemption: "Preemption",
  refusal: "Refused plan",
  collision: "Port collision",
  gap: "Gap",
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
  succeeded: "✓",
  "let down": "↳",
  skipped: "–",
  waiting: "○",
};

export const WAITS = {
  backoff: "backoff",
  due: "queued",
  blocked: "blocked",
  held: "room held",
  turn: "max running",
  gated: "waiting",
  nowhere: "no node suits",
  key: "key",
  time: "start time",
  victim: "preempting",
  dependency: "dependency",
};

export const markSign = (kind) => h(`i.sign.${kind}`, { role: "img", "aria-label": MARKS[kind] });

export const badge = (tone, text = tone) =>
  h("span.badge", { "data-tone": tone }, SIGNS[tone] && `${SIGNS[tone]} `, text);
