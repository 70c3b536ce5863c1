// Building elements. Strings become text nodes, so nothing that users wrote is ever markup.

const HANDLERS = ["onclick", "ontoggle"];

export const byId = (id) => document.getElementById(id);

/** `h("li.row", {onclick, style: {left}}, ...children)`. False and null leave a thing out. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  const { style, class: more, ...rest } = attributes;
  if (more) classes.push(more);
  if (classes.length) element.className = classes.join(" ");
  if (style) Object.assign(element.style, style);
  for (const [name, value] of Object.entries(rest)) {
    if (HANDLERS.includes(name)) element[name] = value;
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  element.append(...nodes(children));
  return element;
}

export function button(selector, key, onclick, attributes, ...children) {
  return h(`button${selector}`, { "data-key": key, onclick, ...attributes }, ...children);
}

export function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...nodes(children));
  return element;
}

/** Make `parent` show these children. The keyboard's focus stays with the same `data-key`. */
export function fill(parent, ...children) {
  const key = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  patchChildren(parent, nodes(children));
  if (key && document.activeElement.dataset.key !== key) {
    const keyed = [...parent.querySelectorAll("[data-key]")];
    keyed.find((each) => each.dataset.key === key)?.focus({ preventScroll: true });
  }
}

/** A step changes little, and what stays on the page need not be laid out again. */
function patchChildren(parent, wanted) {
  const present = [...parent.childNodes];
  wanted.forEach((node, index) => {
    const old = present[index];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (old instanceof Element) patch(old, node);
    else if (old.data !== node.data) old.data = node.data;
  });
  for (const surplus of present.slice(wanted.length)) surplus.remove();
}

function patch(old, wanted) {
  for (const name of HANDLERS) old[name] = wanted[name];
  for (const name of new Set([...old.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (value === old.getAttribute(name)) continue;
    if (name === "style")
      old.style.cssText = value ?? ""; // the policy forbids the attribute
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  patchChildren(old, [...wanted.childNodes]);
}

function nodes(children) {
  const given = children.flat(Infinity).filter((each) => each || each === 0);
  return given.map((each) => (each instanceof Node ? each : new Text(each)));
}
