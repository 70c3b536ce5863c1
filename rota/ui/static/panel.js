// What the panels share: keeping up with the view, and saying when they load or fail.

import { fetchJson } from "./api.js";
import { button, byId, fill, h } from "./dom.js";
import { number } from "./format.js";

const NOTICEABLE_MS = 400;
const GATHER_MS = 80;
const panels = [];
const undrawn = new Set();
let gathering = null;

export class Panel {
  #wanted = null;
  #shown = null;
  #failed = null;
  isLoading = false;
  #drawnLooks;
  #slowTimer;

  /** `draw(data)` fills `body` and `aside`. It runs again whenever `looks(data)` changes. */
  constructor(id, draw, { looks = () => null, onFailure = () => {} } = {}) {
    this.element = byId(id);
    this.body = this.element.querySelector(".body");
    this.aside = this.element.querySelector(".aside");
    this.draw = draw;
    this.looks = looks;
    this.onFailure = onFailure;
    this.data = null;
    fill(this.body, note("Loading…"));
    panels.push(this);
  }

  /** One request is out at a time, and the next is for the newest address: dragging is cheap. */
  show(url) {
    this.#wanted = url;
    if (url !== this.#shown) this.#load();
    else if (this.#drawnLooks !== JSON.stringify(this.looks(this.data))) drawSoon(this);
  }

  /** Show a note in place of data. */
  say(...text) {
    this.#wanted = this.#shown = this.#failed = this.data = null;
    fill(this.aside);
    fill(this.body, note(...text));
  }

  redraw() {
    if (!this.data) return;
    this.#drawnLooks = JSON.stringify(this.looks(this.data));
    this.draw(this.data);
  }

  retry() {
    this.#failed = null;
    this.#load();
  }

  async #load() {
    if (this.isLoading) return;
    this.#setLoading(true);
    while (this.#wanted && this.#wanted !== this.#shown && this.#wanted !== this.#failed) {
      const url = this.#wanted;
      const [data, error] = await fetchJson(url).then(
        (data) => [data],
        (error) => [null, error],
      );
      if (!this.#wanted) break;
      [this.data, this.#shown, this.#failed] = error ? [null, null, url] : [data, url, null];
      this.#setLoading(true); // an answer came, so a long drag is no long wait
      if (error) this.#fail(error);
      else drawSoon(this);
    }
    this.#setLoading(false);
    drawIfAllHaveAnswered();
  }

  #setLoading(loading) {
    this.isLoading = loading;
    this.element.setAttribute("aria-busy", loading);
    this.element.classList.remove("slow");
    clearTimeout(this.#slowTimer);
    if (loading)
      this.#slowTimer = setTimeout(() => this.element.classList.add("slow"), NOTICEABLE_MS);
  }

  #fail(error) {
    this.onFailure();
    const again = button("", "retry", () => this.retry(), {}, "Try again");
    const mayPass = error.status !== 400 && error.status !== 404;
    fill(this.aside);
    fill(this.body, h("div.note", { role: "alert" }, h("p", {}, error.message), mayPass && again));
  }
}

/** Panels change together, in one frame, unless one of them keeps the others waiting. */
function drawSoon(panel) {
  undrawn.add(panel);
  gathering ??= setTimeout(drawAll, GATHER_MS);
  queueMicrotask(drawIfAllHaveAnswered);
}

function drawIfAllHaveAnswered() {
  if (!panels.some((panel) => panel.isLoading)) drawAll();
}

function drawAll() {
  clearTimeout(gathering);
  gathering = null;
  for (const panel of undrawn) {
    undrawn.delete(panel);
    panel.redraw();
  }
}

export function retryPanels() {
  for (const panel of panels) panel.retry();
}

export const note = (text, ...more) => h("div.note", {}, h("p", {}, text), more);

/** Nothing if one page holds it all. */
export function pager({ page, first, shown, total }, noun, turn) {
  const step = (by, sign, label, isLast) =>
    button(
      ".quiet",
      `${noun} ${by}`,
      () => isLast || turn(page + by),
      {
        "aria-label": `${label} ${noun}`,
        "aria-disabled": String(isLast),
      },
      sign,
    );
  return (
    shown < total &&
    h(
      "span.pager",
      {},
      `${number(first + 1)}–${number(first + shown)} of ${number(total)} ${noun}`,
      step(-1, "‹", "Previous", page === 0),
      step(1, "›", "Next", first + shown === total),
    )
  );
}
