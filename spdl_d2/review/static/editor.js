// The canvas: one image, its boxes, and the pointer. Coordinates are the image's own pixels.

import { boxShapes, rectangle } from "./drawing.js";

// In screen pixels, so that they feel the same at every zoom.
const GRIP = 7; // How near an edge the pointer must be to grab it.
const DRAG_START = 4; // A shorter drag is a click.
const KEY_STEP = 4;
const MARGIN = 14;
const MAX_ZOOM = 60;

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const area = ([x1, y1, x2, y2]) => (x2 - x1) * (y2 - y1);
const centre = ([x1, y1, x2, y2]) => [(x1 + x2) / 2, (y1 + y2) / 2];

export class Editor {
  image = null;
  boxes = []; // Of {box: [x1, y1, x2, y2], label}. Replaced, never changed in place.
  selected = -1;
  label = 0; // The class of the next box drawn.
  drawing = false;
  #zoom = 1;
  #centre = [0, 0];
  #drag = null;

  /** `onChange(boxes)` is called once for each finished edit, `onSelect()` for a new selection. */
  constructor(canvas, classes, { onChange, onSelect }) {
    Object.assign(this, { canvas, classes, onChange, onSelect });
    canvas.addEventListener("pointerdown", (event) => this.#press(event));
    canvas.addEventListener("pointermove", (event) => this.#move(event));
    canvas.addEventListener("pointerup", () => this.#release());
    canvas.addEventListener("pointercancel", () => this.cancel());
    canvas.addEventListener("contextmenu", (event) => event.preventDefault());
    canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    new ResizeObserver(() => this.render()).observe(canvas);
  }

  get busy() {
    return this.#drag !== null;
  }

  get zoomed() {
    return this.#zoom > 1;
  }

  show(image, boxes) {
    if (image.index !== this.image?.index) {
      // A new element, so that the last image never shows under this one's boxes.
      const old = this.canvas.querySelector("image");
      const fresh = old.cloneNode();
      fresh.setAttribute("href", `/images/${image.index}`);
      fresh.setAttribute("width", image.width);
      fresh.setAttribute("height", image.height);
      old.replaceWith(fresh);
      this.#zoom = 1;
      this.#drag = null;
      this.selected = -1;
      this.label = image.tags[0] ?? this.label;
    }
    this.image = image;
    if (!this.busy) this.boxes = boxes;
    if (this.selected >= this.boxes.length) this.selected = -1;
    this.render();
  }

  render() {
    if (!this.image) return;
    const unit = this.#unit();
    const view = [this.canvas.clientWidth * unit, this.canvas.clientHeight * unit];
    // The image's edges may come as far into the view as they are when all of it is shown.
    this.#centre = this.#size().map((side, axis) => {
      const half = side / 2 / this.#zoom;
      return clamp(this.#centre[axis], half, side - half);
    });
    const corner = this.#centre.map((value, axis) => value - view[axis] / 2);
    this.canvas.setAttribute("viewBox", [...corner, ...view].join(" "));
    const shapes = this.boxes.flatMap((item, index) =>
      boxShapes(item, this.classes, unit, index === this.selected),
    );
    this.canvas.querySelector("g").replaceChildren(...shapes, ...this.#handles(unit));
  }

  // The view.

  /** Zooms about `point`; by default, towards the selected box. */
  zoomBy(factor, point = null) {
    const before = this.#zoom;
    this.#zoom = clamp(before * factor, 1, MAX_ZOOM);
    if (point) {
      const shrink = before / this.#zoom;
      this.#centre = point.map((value, axis) => value + (this.#centre[axis] - value) * shrink);
    } else if (this.selected >= 0) {
      this.#centre = centre(this.boxes[this.selected].box);
    }
    this.render();
  }

  pan(right, down) {
    const unit = this.#unit();
    this.#centre = [this.#centre[0] + right * unit, this.#centre[1] + down * unit];
    this.render();
  }

  // Edits that keys and buttons ask for.

  select(index) {
    this.selected = index;
    if (index >= 0) this.label = this.boxes[index].label;
    this.render();
    this.onSelect();
  }

  selectNext(step) {
    const count = this.boxes.length;
    if (!count) return;
    const from = this.selected < 0 && step < 0 ? 0 : this.selected;
    this.select((from + step + count) % count);
    this.zoomBy(1);
  }

  /** Adds a box in the middle of the view, a quarter of its size. */
  addBox() {
    const half = Math.max(1, Math.min(...this.#size()) / this.#zoom / 8);
    const [x, y] = this.#centre;
    const box = this.#tidy([x - half, y - half, x + half, y + half]);
    this.selected = this.boxes.length;
    this.onChange([...this.boxes, { box, label: this.label }]);
  }

  deleteSelected() {
    if (this.selected < 0) return;
    const kept = this.boxes.filter((_, index) => index !== this.selected);
    this.selected = -1;
    this.onChange(kept);
  }

  setLabel(label) {
    this.label = label;
    if (this.selected >= 0) this.onChange(this.#withSelected({ label }));
    else this.onSelect();
  }

  /** Moves the selected box by one step or, with `resize`, its bottom right corner. */
  nudge(right, down, resize) {
    const step = KEY_STEP * this.#unit();
    const [x1, y1, x2, y2] = this.boxes[this.selected].box;
    const box = resize
      ? [x1, y1, Math.max(x2 + right * step, x1 + 1), Math.max(y2 + down * step, y1 + 1)]
      : this.#shifted([x1, y1, x2, y2], right * step, down * step);
    this.onChange(this.#withSelected({ box: this.#tidy(box) }));
  }

  /** Gives up the drag in progress, and the selection. */
  cancel() {
    if (this.#drag) this.boxes = this.#drag.before;
    this.#drag = null;
    this.select(-1);
  }

  // The pointer.

  #press(event) {
    if (!this.image || this.busy) return;
    event.preventDefault();
    this.canvas.focus({ preventScroll: true });
    this.canvas.setPointerCapture(event.pointerId);
    const start = this.#point(event);
    const target = event.button === 0 ? this.#target(start, event) : { kind: "pan" };
    this.#drag = { ...target, start, before: this.boxes, moved: false };
    if (target.kind !== "pan") {
      this.canvas.classList.remove("bare");
      this.select(target.index ?? -1);
    }
  }

  #move(event) {
    if (!this.image) return;
    const [x, y] = this.#point(event);
    const drag = this.#drag;
    if (!drag) {
      this.canvas.style.cursor = cursorFor(this.#target([x, y], event));
      return;
    }
    const [right, down] = [x - drag.start[0], y - drag.start[1]];
    drag.moved ||= Math.hypot(right, down) > DRAG_START * this.#unit();
    if (!drag.moved) return;
    if (drag.kind === "pan") {
      this.#centre = [this.#centre[0] - right, this.#centre[1] - down];
    } else if (drag.kind === "draw") {
      this.boxes = [...drag.before, { box: this.#tidy([...drag.start, x, y]), label: this.label }];
      this.selected = drag.before.length;
    } else {
      const { box } = drag.before[drag.index];
      const changed =
        drag.kind === "move"
          ? this.#shifted(box, right, down)
          : box.map((value, side) => (drag.sides.includes(side) ? value + [right, down][side % 2] : value));
      this.boxes = this.#withSelected({ box: this.#tidy(changed) });
    }
    this.render();
  }

  #release() {
    const drag = this.#drag;
    if (!drag) return;
    const edited = drag.moved && drag.kind !== "pan";
    if (edited) {
      const [x1, y1, x2, y2] = this.boxes[this.selected].box;
      if (Math.min(x2 - x1, y2 - y1) < 1) return this.cancel();
    }
    this.#drag = null;
    if (edited) this.onChange(this.boxes);
    else if (drag.kind === "draw") this.select(this.#smallestAt(drag.start));
  }

  #wheel(event) {
    event.preventDefault();
    // Mice report about 100 a notch, and touchpads many small steps.
    if (this.image) this.zoomBy(2 ** (-clamp(event.deltaY, -100, 100) / 250), this.#point(event));
  }

  /** What a drag from `point` would do. The selected box's edges come before the others'. */
  #target(point, event) {
    if (event.shiftKey) return { kind: "draw" };
    const others = this.drawing ? [] : this.boxes.keys();
    for (const index of [this.selected, ...others]) {
      const sides = index < 0 ? [] : this.#sidesAt(this.boxes[index].box, point);
      if (sides.length) return { kind: "resize", index, sides };
    }
    const index = this.drawing ? -1 : this.#smallestAt(point);
    return index < 0 ? { kind: "draw" } : { kind: "move", index };
  }

  /** Which of the box's four coordinates `point` grabs. A small box keeps a middle to move it by. */
  #sidesAt(box, point) {
    const grip = GRIP * this.#unit();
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

  #smallestAt([x, y]) {
    const under = [...this.boxes.keys()].filter((index) => {
      const [x1, y1, x2, y2] = this.boxes[index].box;
      return x1 <= x && x <= x2 && y1 <= y && y <= y2;
    });
    return under.sort((a, b) => area(this.boxes[a].box) - area(this.boxes[b].box))[0] ?? -1;
  }

  // Geometry.

  #size() {
    return [this.image.width, this.image.height];
  }

  /** The size of a screen pixel, in the image's pixels. */
  #unit() {
    const room = [this.canvas.clientWidth, this.canvas.clientHeight];
    const fits = this.#size().map((side, axis) => side / Math.max(room[axis] - 2 * MARGIN, 1));
    return Math.max(...fits) / this.#zoom;
  }

  #point({ clientX, clientY }) {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(this.canvas.getScreenCTM().inverse());
    return [x, y];
  }

  /** Corners in order, inside the image, to a hundredth of a pixel as they are stored. */
  #tidy(corners) {
    const size = this.#size();
    const [a, b, c, d] = corners.map((value, side) => Math.round(100 * clamp(value, 0, size[side % 2])) / 100);
    return [Math.min(a, c), Math.min(b, d), Math.max(a, c), Math.max(b, d)];
  }

  #shifted([x1, y1, x2, y2], right, down) {
    const dx = clamp(right, -x1, this.image.width - x2);
    const dy = clamp(down, -y1, this.image.height - y2);
    return [x1 + dx, y1 + dy, x2 + dx, y2 + dy];
  }

  #withSelected(change) {
    return this.boxes.with(this.selected, { ...this.boxes[this.selected], ...change });
  }

  #handles(unit) {
    if (this.selected < 0) return [];
    const [x1, y1, x2, y2] = this.boxes[this.selected].box;
    const half = 4 * unit;
    return [x1, x2].flatMap((x) =>
      [y1, y2].map((y) => rectangle([x - half, y - half, x + half, y + half], { class: "handle" })),
    );
  }
}

function cursorFor({ kind, sides }) {
  if (kind !== "resize") return kind === "draw" ? "crosshair" : "move";
  const compass = sides.map((side) => "wnes"[side]).reverse();
  return `${compass.join("")}-resize`;
}
