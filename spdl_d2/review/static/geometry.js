// Box arithmetic. A box is [x1, y1, x2, y2], a point [x, y], and a size [width, height].

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const centre = ([x1, y1, x2, y2]) => [(x1 + x2) / 2, (y1 + y2) / 2];
export const overlap = (a, b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];
export const shortSide = ([x1, y1, x2, y2]) => Math.min(x2 - x1, y2 - y1);
const area = ([x1, y1, x2, y2]) => (x2 - x1) * (y2 - y1);

export function iou(a, b) {
  const shared = overlap(a, b) ? area(a.map((value, side) => (side < 2 ? Math.max : Math.min)(value, b[side]))) : 0;
  return shared / (area(a) + area(b) - shared);
}

/** Corners in order, inside the image, to a hundredth of a pixel as they are stored. */
export function tidy(corners, size) {
  const [a, b, c, d] = corners.map((value, side) => Math.round(100 * clamp(value, 0, size[side % 2])) / 100);
  return [Math.min(a, c), Math.min(b, d), Math.max(a, c), Math.max(b, d)];
}

/** The box moved, as far as it stays inside the image. */
export function shifted([x1, y1, x2, y2], [right, down], [width, height]) {
  const [dx, dy] = [clamp(right, -x1, width - x2), clamp(down, -y1, height - y2)];
  return [x1 + dx, y1 + dy, x2 + dx, y2 + dy];
}

/** Which of the box's four coordinates lie within `grip` of `point`. A small box keeps a middle to move it by. */
export function sidesAt(box, point, grip) {
  const sides = [];
  for (const axis of [0, 1]) {
    const [low, high, value] = [box[axis], box[axis + 2], point[axis]];
    if (value < low - grip || value > high + grip) return [];
    const inward = Math.min(grip, (high - low) / 4);
    if (value < low + inward) sides.push(axis);
    if (value > high - inward) sides.push(axis + 2);
  }
  return sides;
}

/** The index of the smallest of the {box} items that holds the point, or -1. */
export function smallestAt(items, [x, y]) {
  const under = [...items.keys()].filter((index) => overlap(items[index].box, [x, y, x, y]));
  return under.sort((a, b) => area(items[a].box) - area(items[b].box))[0] ?? -1;
}

/** The box with a margin of this share of its longer side, in whole pixels and inside the image. */
export function surroundings([x1, y1, x2, y2], share, size) {
  const margin = share * Math.max(x2 - x1, y2 - y1);
  return tidy([Math.floor(x1 - margin), Math.floor(y1 - margin), Math.ceil(x2 + margin), Math.ceil(y2 + margin)], size);
}
