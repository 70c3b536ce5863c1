// Building elements. Strings become text nodes, so nothing that users wrote is ever markup.

export const byId = (id) => document.getElementById(id);

/** `h("li.row", {onclick, style: {left}}, ...children)`. False and null leave a thing out. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  const { style = {}, class: more, ...rest } = attributes;
  element.className = [...classes, more].filter(Boolean).join(" ");
  Object.assign(element.style, style);
  for (const [name, value] of Object.entries(rest)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

/** Replace the children. The keyboard's focus stays with the element of the same `data-key`. */
export function fill(parent, ...children) {
  const key = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  parent.replaceChildren(...present(children));
  if (key) {
    const keyed = [...parent.querySelectorAll("[data-key]")];
    keyed.find((each) => each.dataset.key === key)?.focus({ preventScroll: true });
  }
}

export function button(selector, key, onclick, attributes, ...children) {
  return h(`button${selector}`, { "data-key": key, onclick, ...attributes }, ...children);
}

const present = (children) => children.flat(Infinity).filter((each) => each || each === 0);
