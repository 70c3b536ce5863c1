// One line that says why a move led nowhere. It stays until the next key or click.

import { byId, fill } from "./dom.js";

export function notify(message) {
  fill(byId("notice"), message);
  byId("notice").hidden = !message;
}

for (const type of ["keydown", "pointerdown"]) addEventListener(type, () => notify(""), true);
