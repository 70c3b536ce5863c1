// Moving the point by commits and marks, which only the server can find.

import { ask } from "./api.js";
import { notify } from "./notice.js";
import { jump, scrub, view } from "./view.js";

let moving = Promise.resolve();
let owed = 0;

/** Each move starts where the last ended, so that quick presses all count. */
function inTurn(move) {
  moving = moving.then(move).catch((error) => notify(error.message));
}

/** Presses that pile up are made as one. */
export function step(commits) {
  owed += commits;
  inTurn(async () => {
    const by = Math.max(-1000, Math.min(1000, owed));
    owed = 0;
    if (by) goTo(await ask("step", { at: view.at, by }), scrub);
  });
}

export function stepToMark(forward) {
  inTurn(async () => {
    const found = await ask("mark", { at: view.at, forward });
    if (found.position === null) notify(`There is no ${forward ? "later" : "earlier"} mark.`);
    else goTo(found, jump, { select: "" });
  });
}

/** Go to the end of the commit that holds an event. */
export function land(position, changes) {
  inTurn(async () => {
    const found = position ? await ask("step", { at: position - 1, by: 1 }) : { position };
    goTo(found, changes ? jump : scrub, changes);
  });
}

function goTo({ position }, go, changes) {
  view.end = Math.max(view.end, position);
  go(position, changes);
}
