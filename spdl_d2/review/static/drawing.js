// Making elements. Names from the user's data only ever become text nodes, never markup.

const SVG = "http://www.w3.org/2000/svg";
const LABEL_PIXELS = 13;

export const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS(SVG, tag), attributes, children);
}

export function rectangle([x1, y1, x2, y2], attributes) {
  return svg("rect", { x: x1, y: y1, width: x2 - x1, height: y2 - y1, ...attributes });
}

/** The shapes of one box. `unit` is the size of a screen pixel, in the image's pixels. */
export function boxShapes({ box, label }, classes, unit, selected = false) {
  const { name, colour } = classes[label];
  const shapes = [
    rectangle(box, { class: "shadow" }),
    rectangle(box, { class: selected ? "box selected" : "box", stroke: colour }),
  ];
  const size = LABEL_PIXELS * unit;
  // In a crowd of small boxes, names would hide the objects.
  const nameFits = box[2] - box[0] > 0.5 * size * name.length;
  if (selected || nameFits) {
    const y = box[1] > 1.4 * size ? box[1] - 0.5 * size : box[1] + 1.2 * size;
    shapes.push(svg("text", { x: box[0] + 0.4 * size, y, "font-size": size }, name));
  }
  return shapes;
}
