// What the panels share: keeping up with the view, and saying when they load or fail.

import { fetchJson } from "./api.js";
import { button, byId, fill, h } from "./dom.js";
import { number } from "./format.js";
import { change, onChange, view } from "./view.js";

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
  #drawn = null;
  #sign = h("span.behind");

  /** `draw(data)` fills `body` and `aside`. It runs again whenever `looks(data)` changes. */
  constructor(id, draw, { looks = () => null, onFailure = () => {} } = {}) {
    this.element = byId(id);
    this.body = this.element.querySelector(".body");
    this.aside = this.element.querySelector(".aside");
    this.aside.before(this.#sign);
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
    this.#markIfBehind();
    if (url !== this.#shown) this.#load();
    else if (this.#drawnLooks !== JSON.stringify(this.looks(this.data))) drawSoon(this);
  }

  /** Show a note in place of data. */
  say(...text) {
    this.#wanted = this.#shown = this.#drawn = this.#failed = this.data = null;
    this.#markIfBehind();
    fill(this.aside);
    fill(this.body, note(...text));
  }

  redraw() {
    if (!this.data) return;
    this.#drawnLooks = JSON.stringify(this.looks(this.data));
    this.#drawn = this.#shown;
    this.#markIfBehind();
    this.draw(this.data);
  }

  /** Whether what it shows is the answer to the latest question. */
  get isCurrent() {
    return this.#wanted === (this.#drawn ?? this.#failed);
  }

  retry() {
    this.#failed = null;
    this.#markIfBehind();
    this.#load();
  }

  async #load() {
    if (this.isLoading) return;
    this.isLoading = true;
    while (this.#wanted && this.#wanted !== this.#shown && this.#wanted !== this.#failed) {
      const url = this.#wanted;
      const [data, error] = await fetchJson(url).then(
        (data) => [data],
        (error) => [null, error],
      );
      if (!this.#wanted) break;
      [this.data, this.#shown, this.#failed] = error ? [null, null, url] : [data, url, null];
      if (error) this.#fail(error);
      else drawSoon(this);
    }
    this.isLoading = false;
    drawIfAllHaveAnswered();
  }

  /** The mark lasts through a drag, whatever answers come on the way. */
  #markIfBehind() {
    this.element.setAttribute("aria-busy", !this.isCurrent);
    fill(this.#sign, !this.isCurrent && "Loading…");
  }

  #fail(error) {
    this.#drawn = null;
    this.#markIfBehind();
    this.onFailure();
    const again = button("", "retry", () => this.retry(), {}, "Try again");
    const mayPass = ![400, 404, 410].includes(error.status);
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

/** A list's page, which is `view[name]`. It turns to each new selection, until the user turns it. */
export class Pages {
  seeks = true;

  /** The list is another once one of `resetBy` changes in the view. */
  constructor(name, resetBy) {
    this.name = name;
    onChange((given, before) => {
      const isOther = resetBy.some((each) => view[each] !== before[each]);
      if (name in given) this.seeks = given[name] === null;
      else if (isOther) [view[name], this.seeks] = [null, true];
      else if (view.select !== before.select) this.seeks = true;
    });
  }

  get number() {
    return view[this.name] ?? 0;
  }

  turn = (page) => change({ [this.name]: page });

  /** Keep the page on which the server found the selection. */
  settle({ page }) {
    if (this.seeks && page !== this.number) queueMicrotask(() => this.turn(page));
  }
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
        "aria-label": `${label} ${noun || "page"}`,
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
