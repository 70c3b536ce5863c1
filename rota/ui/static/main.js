// Start the page, and keep it up with the log.

import { ask, useToken, whenRefused } from "./api.js";
import "./cluster.js";
import { byId, fill } from "./dom.js";
import "./events.js";
import { number } from "./format.js";
import "./jump.js";
import "./keys.js";
import { drawMarks } from "./marks.js";
import { notify } from "./notice.js";
import { retryPanels } from "./panel.js";
import { drawEnds } from "./scrubber.js";
import { drawTypes } from "./search.js";
import "./timeline.js";
import "./tools.js";
import { change, readAddress, view } from "./view.js";
import "./why.js";

const POLL_MS = 1000;
const [signIn, banner] = [byId("sign-in"), byId("banner")];

let linked = readAddress(); // it is shown once the log's end is known
let outlined = null;
let isBroken = false;

/** The log may grow by thousands of events a second, so the page asks only where it ends. */
async function catchUp() {
  const { position: end } = await ask("position");
  if (linked || end !== view.end) change({ ...linked, end });
  if (linked?.at > end) notify(`This link points past the log, which ends at ${number(end)}.`);
  linked = null;
  if (isBroken) retryPanels();
  if (end === outlined) return;
  const outline = await ask("outline");
  if (outlined === null) drawTypes(outline.types);
  drawMarks(outline);
  drawEnds(outline.times);
  outlined = end;
}

async function poll() {
  try {
    await catchUp();
    isBroken = false;
  } catch (error) {
    isBroken = true;
    fill(banner, `${error.message} The page keeps trying.`);
  }
  banner.hidden = !isBroken || signIn.open;
}

async function follow() {
  if (!signIn.open && (linked || !document.hidden)) await poll();
  setTimeout(follow, POLL_MS);
}

whenRefused((cause) => {
  fill(byId("sign-in-cause"), cause);
  if (!signIn.open) signIn.showModal();
});

signIn.addEventListener("submit", (event) => {
  event.preventDefault();
  // A whole address may be pasted. No header can hold other characters than these.
  const typed = event.target.elements.token.value.replace(/^.*#token=/, "");
  useToken(typed.replace(/[^!-~]/g, ""));
  event.target.reset();
  signIn.close();
  poll().then(retryPanels);
});

addEventListener("popstate", () => {
  linked = readAddress();
  signIn.close(); // the new address may have brought a token
  poll();
});

follow();
