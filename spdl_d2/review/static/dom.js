// Making elements. Names from the user's data only ever become text nodes, never markup.

const SVG = "http://www.w3.org/2000/svg";

export const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) => fill(document.createElementNS(SVG, tag), attributes, children);

let firstClicked = null; // What the first click of a double-click hit.
document.addEventListener("click", ({ detail, target }) => detail > 1 || (firstClicked = target), true);

/** The second click of a double-click does nothing, unless the element `repeats` and got the first too. */
export function onClick(element, action, { repeats = false } = {}) {
  element.addEventListener("click", (event) => {
    // After a click with the mouse, Enter should not press this button again.
    if (event.detail) element.blur();
    if (event.detail <= 1 || (repeats && element.contains(firstClicked))) action(event);
  });
  return element;
}

export const button = (text, action, attributes = {}) => onClick(html("button", attributes, text), action);

export function swatch(colour) {
  const square = html("i", { class: "swatch" });
  square.style.background = colour;
  return square;
}

/** Gives a <select> these [value, text] pairs. It keeps its choice, and stays open if they are the same. */
export function setOptions(select, pairs) {
  const content = JSON.stringify(pairs);
  if (select.dataset.content === content) return;
  const chosen = select.value;
  select.dataset.content = content;
  select.replaceChildren(...pairs.map(([value, text]) => html("option", { value }, text)));
  if (pairs.some(([value]) => String(value) === chosen)) select.value = chosen;
}

export const counted = (count, one, many = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
