// Boxes and their names as SVG. `unit` is the size of a screen pixel, in the image's pixels.

import { svg } from "./dom.js";
import { clamp, overlap, surroundings } from "./geometry.js";
import { session } from "./session.js";

// In screen pixels.
const FONT = 12;
const NAME_HEIGHT = 17;
const NAME_PADDING = 4;
const MOST_NAMES = 200;
const CROP_MARGIN = 0.2;
const RETRY_MILLISECONDS = 1500;

const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `600 ${FONT}px system-ui, sans-serif`;

export function rectangle([x1, y1, x2, y2], attributes) {
  return svg("rect", { x: x1, y: y1, width: x2 - x1, height: y2 - y1, ...attributes });
}

// Another window may have added a class that this one has yet to hear of.
const classOf = (label) => session.state.classes[label] ?? { name: "…", colour: "#ffffff" };

export function outlines(items, selected = -1, kind = "box") {
  return items.flatMap(({ box, label }, index) => [
    rectangle(box, { class: "shadow" }),
    rectangle(box, { class: index === selected ? `${kind} selected` : kind, stroke: classOf(label).colour }),
  ]);
}

/** A place at a corner of the box that lies in `view` and covers none of `taken`, if there is one. */
function freePlace([x1, y1, x2, y2], width, height, view, taken) {
  const lefts = [x1, x2 - width].map((left) => clamp(left, view[0], view[2] - width));
  const tops = [y1 - height, y1, y2 - height, y2].map((top) => clamp(top, view[1], view[3] - height));
  const places = tops.flatMap((top) => lefts.map((left) => [left, top, left + width, top + height]));
  return places.find((place) => !taken.some((other) => overlap(place, other)));
}

/** The names of the boxes in `view`. One that finds no free place is left out, unless it is selected. */
export function names(items, unit, view, selected = -1) {
  const [shapes, taken] = [[], []];
  for (const index of new Set([selected, ...items.keys()])) {
    if (index < 0 || taken.length === MOST_NAMES || !overlap(items[index].box, view)) continue;
    const { box, label, score } = items[index];
    const { name, colour } = classOf(label);
    const text = score === undefined ? name : `${name} ${score.toFixed(2)}`;
    const width = (ruler.measureText(text).width + 2 * NAME_PADDING) * unit;
    // In a crowd of small boxes, names would hide the objects.
    if (index !== selected && width > 2 * (box[2] - box[0])) continue;
    const place = freePlace(box, width, NAME_HEIGHT * unit, view, taken);
    if (!place) continue;
    taken.push(place);
    const transform = `translate(${place[0]} ${place[1]}) scale(${unit})`;
    const plate = svg("rect", { class: "name", width: width / unit, height: NAME_HEIGHT, fill: colour });
    shapes.push(svg("g", { transform }, plate, svg("text", { x: NAME_PADDING, y: FONT + 1 }, text)));
  }
  return shapes;
}

/** An <image> that asks again until its pixels come, since the server may be restarting. */
export function pixels(href, attributes) {
  const element = svg("image", { href, preserveAspectRatio: "none", ...attributes });
  let tries = 0;
  const retry = () => element.isConnected && element.setAttribute("href", `${href}${href.includes("?") ? "&" : "?"}try=${++tries}`);
  element.addEventListener("error", () => setTimeout(retry, RETRY_MILLISECONDS));
  return element;
}

/** The part `view` of an image, whose pixels are at `href`, with shapes on it. */
export function picture(href, view, shapes) {
  const [x, y, width, height] = [view[0], view[1], view[2] - view[0], view[3] - view[1]];
  return svg("svg", { class: "picture", viewBox: `${x} ${y} ${width} ${height}` }, pixels(href, { x, y, width, height }), ...shapes);
}

/** A whole image with named boxes, for a place of about `room` screen pixels. */
export function figure({ index, width, height, href = `images/${index}?size=medium` }, items, room) {
  const [unit, view] = [Math.max(width / room[0], height / room[1]), [0, 0, width, height]];
  return picture(href, view, [...outlines(items), ...names(items, unit, view)]);
}

/** One box, in a crop of what surrounds the box `around`. */
export function crop({ index, width, height }, item, around = item.box) {
  const view = surroundings(around, CROP_MARGIN, [width, height]);
  return picture(`images/${index}?size=small&crop=${view}`, view, outlines([item]));
}
