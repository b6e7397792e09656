// One image, its boxes, the selection, and the edits that keys and buttons make.

import { centre, shifted, shortSide, tidy } from "./geometry.js";
import { names, outlines, pixels, rectangle } from "./shapes.js";
import { Viewport } from "./viewport.js";

// In screen pixels, so that they feel the same at every zoom.
const KEY_STEP = 4;
const HANDLE = 4;

export class Canvas {
  image = null;
  boxes = []; // Of {box, label}. Replaced, never changed in place.
  selected = -1;
  picked = false; // Whether the person chose the selected box, by a click or a key. Only such a box takes a class.
  proposed = []; // Of {box, label}, which are drawn dashed.
  label = 0; // The class of the next box.
  drawing = false; // Whether every drag draws.
  hidden = false;
  dragging = false;
  #arrowRun = null;

  /**
   * `onEdit({before, after, selected, run})` is called once for each finished edit, `onView()` when
   * the selection or a mode has changed, and `onLoad()` when the image's pixels have come.
   */
  constructor(element, { onEdit, onView, onLoad }) {
    Object.assign(this, { element, onEdit, onView, onLoad, viewport: new Viewport(element) });
    new ResizeObserver(() => this.render()).observe(element);
  }

  show(image, boxes) {
    if (image.index !== this.image?.index) {
      // A new element, so that the last image never shows under this one's boxes.
      const { index, width, height } = image;
      const element = pixels(`images/${index}`, { width, height });
      element.addEventListener("load", () => element.isConnected && this.onLoad());
      this.element.querySelector("image").replaceWith(element);
      this.viewport.reset([width, height]);
      Object.assign(this, { selected: -1, picked: false, hidden: false, dragging: false });
      this.label = image.tags[0] ?? this.label;
    }
    this.image = image;
    if (!this.dragging && boxes !== this.boxes) {
      // Another window may have reordered the boxes.
      const chosen = JSON.stringify(this.boxes[this.selected]);
      this.selected = chosen ? boxes.findIndex((item) => JSON.stringify(item) === chosen) : -1;
      this.boxes = boxes;
    }
    this.render();
  }

  render() {
    if (!this.image || !this.element.clientWidth) return;
    const [view, { unit }] = [this.viewport.apply(), this.viewport];
    const shapes = [...outlines(this.boxes, this.selected), ...names(this.boxes, unit, view, this.selected)];
    shapes.push(...outlines(this.proposed, -1, "proposed"), ...names(this.proposed, unit, view));
    this.element.querySelector("g").replaceChildren(...(this.hidden ? [] : [...shapes, ...this.#handles(unit)]));
  }

  /** Whether choosing a class changes the selected box, and not the next one. */
  get relabels() {
    return this.selected >= 0 && this.picked;
  }

  set(modes) {
    Object.assign(this, modes);
    this.#arrowRun = null;
    this.render();
    this.onView();
  }

  select(index, picked) {
    this.set({ selected: index < this.boxes.length ? index : -1, picked });
  }

  selectNext(step) {
    const count = this.boxes.length;
    if (!count) return;
    const from = this.selected < 0 && step < 0 ? 0 : this.selected;
    this.select((from + step + count) % count, true);
    this.zoomBy(1);
  }

  /** Zooms towards the selected box. */
  zoomBy(factor) {
    this.viewport.zoomBy(factor);
    if (this.selected >= 0) this.viewport.centre = centre(this.boxes[this.selected].box);
    this.render();
  }

  /** Reports an edit. `before` and `wasSelected` are the boxes and the selection when it began. */
  commit(after, selected, { before = this.boxes, wasSelected = this.selected, run = null } = {}) {
    Object.assign(this, { boxes: after, selected });
    this.#arrowRun = run;
    this.onEdit({ before, after, selected: [wasSelected, selected], run });
  }

  withSelected(change) {
    return this.boxes.with(this.selected, { ...this.boxes[this.selected], ...change });
  }

  /** Adds a box in the middle of the view, a quarter of its size. */
  addBox() {
    const { size, zoom, centre: [x, y] } = this.viewport;
    const half = Math.max(1, Math.min(...size) / zoom / 8);
    const box = tidy([x - half, y - half, x + half, y + half], size);
    this.picked = false;
    this.commit([...this.boxes, { box, label: this.label }], this.boxes.length);
  }

  deleteSelected() {
    if (this.selected >= 0) this.commit(this.boxes.toSpliced(this.selected, 1), -1);
  }

  relabel(label) {
    this.commit(this.withSelected({ label }), this.selected);
  }

  /** Moves the selected box by one step or, with `resize`, its bottom right corner. */
  nudge(direction, resize) {
    const { size, unit } = this.viewport;
    const [right, down] = direction.map((sign) => sign * KEY_STEP * unit);
    const [x1, y1, x2, y2] = this.boxes[this.selected].box;
    const resized = [x1, y1, Math.max(x2 + right, x1 + 1), Math.max(y2 + down, y1 + 1)];
    const box = tidy(resize ? resized : shifted([x1, y1, x2, y2], [right, down], size), size);
    if (shortSide(box) > 0) this.commit(this.withSelected({ box }), this.selected, { run: this.#arrowRun ?? {} });
  }

  #handles(unit) {
    if (this.selected < 0) return [];
    const [x1, y1, x2, y2] = this.boxes[this.selected].box;
    const half = HANDLE * unit;
    const handle = (x, y) => rectangle([x - half, y - half, x + half, y + half], { class: "handle" });
    return [handle(x1, y1), handle(x2, y1), handle(x1, y2), handle(x2, y2)];
  }
}
