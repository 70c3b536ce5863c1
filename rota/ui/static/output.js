// A run's traceback, progress and text. They are not in the log, and need a token that may see them.

import { askForAnotherToken, fetchJson } from "./api.js";
import { button, h } from "./dom.js";
import { number } from "./format.js";
import { gauge } from "./resources.js";
import { section } from "./sections.js";
import { showMore, view } from "./view.js";

const [POLL_MS, SHOWN, KEPT] = [1000, 4000, 1_000_000];
let run = null;

/** Read the output of an allocation, or of none, until it has ended. `onNews` draws it. */
export function followOutput(allocation, onNews) {
  if (allocation === (run?.allocation ?? null)) return;
  run = allocation && { allocation, text: "", offset: 0, onNews };
  if (run) read(run);
}

export function readOutputAgain() {
  if (run?.error) read(run);
}

async function read(own) {
  if (own !== run) return;
  const query = new URLSearchParams({ allocation: own.allocation, after: own.offset });
  try {
    const news = await fetchJson(`v1/output?${query}`, { mayBeDenied: true });
    Object.assign(own, news, { text: (own.text + news.text).slice(-KEPT), error: null });
    if (!news.has_ended) setTimeout(() => read(own), POLL_MS);
  } catch (error) {
    own.error = error;
  }
  own.onNews();
}

export function output(allocation) {
  if (run?.allocation !== allocation) return null;
  const { error, failure, progress, text, has_ended: hasEnded } = run;
  if (error) {
    const other = button(".link", "token", askForAnotherToken, {}, "Use another token");
    const cause = error.status === 403 ? ["This token may not see output. ", other] : error.message;
    return section("Output", h("p.faint", {}, cause));
  }
  // The traceback is also the end of the text.
  const printed = failure?.traceback ? text.replace(failure.traceback, "").trimEnd() : text;
  const hidden = printed.length - SHOWN * view.more;
  return [
    failure &&
      section(
        "Traceback",
        h("pre.traceback", {}, failure.traceback || `${failure.error}: ${failure.message}`),
      ),
    section(
      "Output",
      !view.live && h("p.faint", {}, "As it is now, wherever the point is."),
      progress &&
        h(
          "div.meter",
          {},
          h(
            "span",
            {},
            progress.message || "Progress",
            h("b", {}, `${Math.floor(100 * progress.fraction)}%`),
          ),
          gauge(progress.fraction),
        ),
      hidden > 0 &&
        button(
          ".link",
          "more output",
          () => showMore("more"),
          {},
          `${number(hidden)} earlier characters`,
        ),
      printed
        ? h("pre.output", { tabindex: 0 }, printed.slice(Math.max(0, hidden)))
        : h("p.faint", {}, hasEnded === undefined ? "Loading…" : "No text is kept of this run."),
    ),
  ];
}
