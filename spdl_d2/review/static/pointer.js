// The mouse, a pen or a finger on the canvas: selecting, drawing, moving, resizing, panning and zooming.

import { clamp, shifted, shortSide, sidesAt, smallestAt, tidy } from "./geometry.js";

// In screen pixels, so that they feel the same at every zoom.
const GRIP = 7; // How near an edge the pointer must be to grab it.
const DRAG_START = 4; // A shorter drag is a click.

export class Pointer {
  #drag = null;

  constructor(canvas) {
    Object.assign(this, { canvas, viewport: canvas.viewport });
    const { element } = canvas;
    element.addEventListener("pointerdown", (event) => this.#press(event));
    element.addEventListener("pointermove", (event) => this.#move(event));
    element.addEventListener("pointerup", () => this.#release());
    element.addEventListener("pointercancel", () => this.cancel());
    element.addEventListener("contextmenu", (event) => event.preventDefault());
    element.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
  }

  /** Gives up the drag in progress, and the selection. */
  cancel() {
    const { canvas } = this;
    canvas.set({ boxes: canvas.dragging ? this.#drag.before : canvas.boxes, dragging: false, selected: -1 });
  }

  #press(event) {
    const { canvas } = this;
    if (!canvas.image || canvas.dragging) return;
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
    if (!isPan) canvas.select(target.index ?? -1, false);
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
    this.#drag.moved ||= Math.hypot(event.clientX - pressed.clientX, event.clientY - pressed.clientY) > DRAG_START;
    if (!this.#drag.moved) return;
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
    const { kind, index, start, before, moved } = this.#drag;
    const edited = moved && kind !== "pan";
    if (edited && shortSide(canvas.boxes[canvas.selected].box) < 1) return this.cancel();
    canvas.dragging = false;
    if (edited) canvas.commit(canvas.boxes, canvas.selected, { before, wasSelected: index ?? -1 });
    else if (kind === "pan") canvas.set({});
    else canvas.select(index ?? smallestAt(before, start));
  }

  #wheel(event) {
    event.preventDefault();
    if (!this.canvas.image) return;
    // Mice report about 100 a notch, and touchpads many small steps.
    this.viewport.zoomBy(2 ** (-clamp(event.deltaY, -100, 100) / 250), this.viewport.pointOf(event));
    this.canvas.render();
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
