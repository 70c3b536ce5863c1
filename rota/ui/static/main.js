// Start the page, and keep it up with the log.

import { ask, pulse, useToken, whenRefused } from "./api.js";
import "./tabs.js"; // first, since a panel measures itself only once it is shown
import "./attention.js";
import "./cluster.js";
import { byId, fill } from "./dom.js";
import "./events.js";
import { number } from "./format.js";
import "./jump.js";
import "./keys.js";
import { drawMarks } from "./marks.js";
import { notify } from "./notice.js";
import { readOutputAgain } from "./output.js";
import { retryPanels } from "./panel.js";
import "./pipeline.js";
import "./queues.js";
import { drawEnds, drawSilence } from "./scrubber.js";
import { drawTypes } from "./search.js";
import "./timeline.js";
import "./tools.js";
import { change, readAddress, view } from "./view.js";
import "./why.js";

const [POLL_MS, SILENT_MS] = [1000, 4000];
const [signIn, banner] = [byId("sign-in"), byId("banner")];

let linked = readAddress(); // it is shown once the log's end is known
let outlined = null;
let [isBroken, isOutlining] = [false, false];

/** The log may grow by thousands of events a second, so the page asks only where it ends. */
async function catchUp() {
  const { position: end, start } = await pulse(SILENT_MS);
  if (linked || end !== view.end || start !== view.start) change({ ...linked, start, end });
  if (linked?.at > end) notify(`This link points past the log, which ends at ${number(end)}.`);
  if (linked && !linked.live && linked.at < start) notify("This link points into the archive.");
  linked = null;
  if (isBroken) retry();
  if (end !== outlined && !isOutlining) drawOutline(); // which may take long, so it is not awaited
}

async function drawOutline() {
  isOutlining = true;
  try {
    const outline = await ask("outline");
    if (outlined === null) drawTypes(outline.types);
    drawMarks(outline);
    drawEnds(outline);
    outlined = outline.end;
  } catch (error) {
    fill(byId("mark-legend"), `The marks are unknown. ${error.message}`);
  }
  isOutlining = false;
}

function retry() {
  retryPanels();
  readOutputAgain();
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
  drawSilence(!banner.hidden);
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
  poll().then(retry);
});

addEventListener("popstate", () => {
  linked = readAddress();
  signIn.close(); // the new address may have brought a token
  poll();
});

follow();
