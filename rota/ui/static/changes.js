// What changed, field by field.

import { button, h } from "./dom.js";
import { number } from "./format.js";
import { offer, rest, section } from "./sections.js";
import { select } from "./view.js";

const LONGEST_VALUE = 160;
const SIGNS = { added: "+", removed: "−", changed: "~" };

export function changes({ changes, hidden_changes: hidden }) {
  return section(
    "What it changed",
    !changes.length && h("p.faint", {}, "Nothing in the state; it only goes on record."),
    changeList(changes),
    rest(hidden, "more changes"),
  );
}

/** `factor` is the part of the view that lengthens what is cut. */
export function changeList(changes, factor) {
  return changes.map(({ subject, change, sentence, fields, hidden_fields: hidden }) =>
    h(
      "div.change",
      {},
      h(
        "p",
        {},
        h("b", {}, SIGNS[change]),
        sentence,
        " ",
        subject && button(".link", `why ${subject}`, () => select(subject), {}, "why"),
      ),
      fields.length > 0 &&
        h(
          "dl",
          {},
          fields.map((each) => fieldChange(each, factor)),
        ),
      rest(hidden, "more fields", factor),
    ),
  );
}

function fieldChange(field, factor) {
  const { path, before, after, removed, added, hidden, is_cut: isCut } = field;
  const items = (sign, values) => values.map((each) => `${sign}${each} `).join("");
  const change = added
    ? [h("del", {}, items("−", removed)), h("ins", {}, items("+", added))]
    : [h("del", {}, shown(before)), " → ", h("ins", {}, shown(after))];
  const more = isCut ? offer("Show more", path, factor) : rest(hidden, "more", factor);
  return [h("dt", {}, path), h("dd", {}, change, more)];
}

function shown(value) {
  const text = plainly(value);
  if (text.length <= LONGEST_VALUE) return text;
  const label = `${text.slice(0, LONGEST_VALUE)}… (${number(text.length - LONGEST_VALUE)} more characters)`;
  return h("details", {}, h("summary", {}, label), text);
}

/** Like JSON, but with no quotes and no empty fields, and with spaces at which a line can break. */
function plainly(value) {
  if (Array.isArray(value)) return `[${value.map(plainly).join(", ")}]`;
  if (value === "") return '""';
  if (value == null) return "none";
  if (typeof value !== "object") return String(value);
  const given = Object.entries(value).filter(([, each]) => each !== null && each !== "");
  return `{${given.map(([name, each]) => `${name}: ${plainly(each)}`).join(", ")}}`;
}
