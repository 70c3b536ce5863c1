// What an event changed, field by field.

import { h } from "./dom.js";
import { rest, section } from "./sections.js";

const LONGEST_VALUE = 160;

export function changes({ changes, hidden_changes: hidden }) {
  return section(
    "What it changed",
    !changes.length && h("p.faint", {}, "Nothing in the state; it only goes on record."),
    changes.map(({ sentence, fields }) =>
      h(
        "div.change",
        {},
        h("p", {}, sentence),
        fields.length > 0 && h("dl", {}, fields.map(fieldChange)),
      ),
    ),
    rest(hidden, "more changes"),
  );
}

function fieldChange(field) {
  const { path, before, after, removed, added } = field;
  const items = (sign, values) => values.map((each) => `${sign}${each} `).join("");
  const change = added
    ? [h("del", {}, items("−", removed)), h("ins", {}, items("+", added))]
    : [h("del", {}, shown(before)), " → ", h("ins", {}, shown(after))];
  return [h("dt", {}, path), h("dd", {}, change)];
}

function shown(value) {
  const text = plainly(value);
  return text.length > LONGEST_VALUE ? `${text.slice(0, LONGEST_VALUE)}…` : text;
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
