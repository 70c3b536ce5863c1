// What the panels share: keeping up with the view, and saying when they load or fail.

import { fetchJson } from "./api.js";
import { button, byId, fill, h } from "./dom.js";
import { number } from "./format.js";

const NOTICEABLE_MS = 400;
const panels = [];

export class Panel {
  #wanted = null;
  #shown = null;
  #failed = null;
  #loading = false;
  #looks = "";
  #slowTimer;

  /** `draw(data)` fills `body` and `aside`. */
  constructor(id, draw, onFailure = () => {}) {
    this.element = byId(id);
    this.body = this.element.querySelector(".body");
    this.aside = this.element.querySelector(".aside");
    this.draw = draw;
    this.onFailure = onFailure;
    this.data = null;
    fill(this.body, note("Loading…"));
    panels.push(this);
  }

  /**
   * One request is out at a time, and the next is for the newest address, so dragging is cheap.
   * The same data is drawn again only if one of the values in `looks` has changed.
   */
  show(url, ...looks) {
    const isStale = this.#looks !== JSON.stringify(looks);
    [this.#wanted, this.#looks] = [url, JSON.stringify(looks)];
    if (url === this.#shown && isStale) this.draw(this.data);
    else if (url !== this.#shown) this.#load();
  }

  /** Show a note in place of data. */
  say(...text) {
    this.#wanted = this.#shown = this.#failed = this.data = null;
    fill(this.aside);
    fill(this.body, note(...text));
  }

  retry() {
    this.#failed = null;
    this.#load();
  }

  async #load() {
    if (this.#loading) return;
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
      else this.draw(data);
    }
    this.#setLoading(false);
  }

  #setLoading(loading) {
    this.#loading = loading;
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
