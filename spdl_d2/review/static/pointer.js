// The mouse, a pen or a finger on the canvas: selecting, drawing, moving, resizing, panning and zooming.

import { onClick } from "./dom.js";
import { clamp, shifted, shortSide, sidesAt, smallestAt, tidy } from "./geometry.js";
import { isModels } from "./images.js";

// In screen pixels, so that they feel the same at every zoom.
const GRIP = 7; // How near an edge the pointer must be to grab it.
const DRAG_START = 6; // A shorter drag is a click.
const THINNEST = 5; // A thinner new box is a slip of the hand. Zooming in allows it.
const WHEEL_NOTCH = 100; // Mice report about this much a notch, and touchpads many small steps.

export class Pointer {
  #drag = null;
  #wheeled = 0; // Since the last step of a proposal.

  constructor(canvas, proposals) {
    Object.assign(this, { canvas, proposals, viewport: canvas.viewport });
    const { element } = canvas;
    element.addEventListener("pointerdown", (event) => this.#press(event));
    element.addEventListener("pointermove", (event) => this.#move(event));
    element.addEventListener("pointerup", () => this.#release());
    onClick(element, () => this.#click());
    element.addEventListener("pointercancel", () => this.cancel());
    element.addEventListener("contextmenu", (event) => event.preventDefault());
    element.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
  }

  /** Gives up the drag in progress, the selection and the proposal. */
  cancel() {
    const { canvas } = this;
    this.proposals.dismiss();
    canvas.set({ boxes: canvas.dragging ? this.#drag.before : canvas.boxes, dragging: false, selected: -1 });
    this.#drag = null;
  }

  #press(event) {
    const { canvas } = this;
    if (!canvas.image || canvas.dragging) return;
    this.#drag = null;
    event.preventDefault();
    canvas.element.focus({ preventScroll: true });
    const isPan = event.button !== 0;
    if (!isPan && canvas.image.problem) return;
    if (!isPan && canvas.hidden) return canvas.set({ hidden: false });
    canvas.element.setPointerCapture(event.pointerId);
    const start = this.viewport.pointOf(event);
    const target = isPan ? { kind: "pan" } : this.#target(start, event);
    this.#drag = { ...target, start, pressed: event, before: canvas.boxes, moved: false };
    canvas.dragging = true;
  }

  #move(event) {
    const { canvas, viewport } = this;
    if (!canvas.image) return;
    const point = viewport.pointOf(event);
    if (!canvas.dragging) {
      canvas.element.style.cursor = cursorFor(this.#target(point, event));
      return;
    }
    const { kind, index, sides, start, pressed, before } = this.#drag;
    if (!this.#drag.moved) {
      if (Math.hypot(event.clientX - pressed.clientX, event.clientY - pressed.clientY) <= DRAG_START) return;
      this.#drag.moved = true;
      if (kind !== "pan") canvas.select(index ?? -1, canvas.picked && index === canvas.selected);
    }
    const offset = point.map((value, axis) => value - start[axis]);
    if (kind === "pan") {
      viewport.move(offset.map((value) => -value));
    } else if (kind === "draw") {
      canvas.boxes = [...before, { box: tidy([...start, ...point], viewport.size), label: canvas.label }];
      canvas.selected = before.length;
    } else {
      const { box } = before[index];
      const pulled = (value, side) => (sides.includes(side) ? value + offset[side % 2] : value);
      const changed = kind === "move" ? shifted(box, offset, viewport.size) : box.map(pulled);
      canvas.boxes = canvas.withSelected({ box: tidy(changed, viewport.size) });
    }
    canvas.render();
  }

  #release() {
    const { canvas } = this;
    if (!canvas.dragging) return;
    const { kind, index, before, moved } = this.#drag;
    const edited = moved && kind !== "pan";
    const thinnest = kind === "draw" ? Math.max(1, THINNEST * this.viewport.unit) : 1;
    if (edited && shortSide(canvas.boxes[canvas.selected].box) < thinnest) return this.cancel();
    canvas.dragging = false;
    if (edited) canvas.commit(canvas.boxes, canvas.selected, { before, wasSelected: index ?? -1 });
    else canvas.set({});
  }

  /** A click picks the box under it. It proposes a box where there is none, or only one of the model's. */
  #click() {
    const { canvas, proposals } = this;
    const { kind, index = -1, start, moved } = this.#drag ?? {};
    if (!start || moved || kind === "pan" || proposals.dropAt(start)) return;
    const onlyDeselects = index < 0 && canvas.relabels && !proposals.shown.length;
    const isInside = start.every((value, axis) => value >= 0 && value <= this.viewport.size[axis]);
    proposals.dismiss();
    canvas.select(index, true);
    if (onlyDeselects || !isInside || kind === "resize") return;
    if (index < 0 || isModels(canvas.image, canvas.boxes[index])) proposals.at(start, canvas.boxes[index]);
  }

  #wheel(event) {
    event.preventDefault();
    if (!this.canvas.image) return;
    const notches = clamp(-event.deltaY / WHEEL_NOTCH, -1, 1);
    if (this.proposals.shown.length && !event.ctrlKey) {
      this.#wheeled += notches;
      if (Math.abs(this.#wheeled) < 0.5) return;
      this.proposals.step(Math.sign(this.#wheeled));
      this.#wheeled = 0;
    } else {
      this.viewport.zoomBy(2 ** (0.4 * notches), this.viewport.pointOf(event));
      this.canvas.render();
    }
  }

  /** What a drag from `point` would do. The selected box's edges come before the others'. */
  #target(point, event) {
    const { boxes, selected, drawing } = this.canvas;
    if (event.shiftKey) return { kind: "draw" };
    for (const index of [selected, ...(drawing ? [] : boxes.keys())]) {
      const sides = index < 0 ? [] : sidesAt(boxes[index].box, point, GRIP * this.viewport.unit);
      if (sides.length) return { kind: "resize", index, sides };
    }
    const index = drawing ? -1 : smallestAt(boxes, point);
    return index < 0 ? { kind: "draw" } : { kind: "move", index };
  }
}

function cursorFor({ kind, sides }) {
  if (kind !== "resize") return kind === "draw" ? "crosshair" : "move";
  const compass = sides.map((side) => "wnes"[side]).reverse();
  return `${compass.join("")}-resize`;
}
