// Builds elements. A string always becomes a text node, so no title or id can become markup.

function initElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  return setChildren(element, children);
}

/** Hyperscript: `h("p.note", {title: "…"}, children)`. The attributes are optional. */
export function h(selector, ...rest) {
  const [tagName, ...classNames] = selector.split(".");
  const element = document.createElement(tagName);
  element.classList.add(...classNames);
  return initElement(element, rest[0]?.constructor === Object ? rest.shift() : {}, rest);
}

export function svg(tagName, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tagName);
  return initElement(element, attributes, children);
}

/** Replaces the children of `element`, skipping `false` and `null`. Returns `element`. */
export function setChildren(element, ...children) {
  element.replaceChildren(
    ...children.flat(Infinity).filter((child) => child != null && child !== false),
  );
  return element;
}
