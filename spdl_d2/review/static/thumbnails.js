// A scrolling grid of thumbnails. Only those in view exist, so its length does not matter.

import { html, onClick } from "./dom.js";
import { boxesOf, fetchImages, imageAt, stateOf } from "./images.js";
import { on } from "./session.js";
import { outlines, picture } from "./shapes.js";

const SCROLL_REST_MILLISECONDS = 60; // Images that only fly past are not fetched.

export class Thumbnails {
  indices = [];
  current = null;
  #cells = new Map(); // By position.
  #content = html("div", { class: "cells" });
  #timer = null;

  /** `cell` is the least width of a thumbnail, and its height. `onOpen(index)` is told of a click. */
  constructor(element, cell, onOpen) {
    Object.assign(this, { element, cell, onOpen });
    element.append(this.#content);
    element.addEventListener("scroll", () => this.refresh(SCROLL_REST_MILLISECONDS));
    new ResizeObserver(() => this.refresh()).observe(element);
    on("images", () => this.#render());
  }

  show(indices) {
    this.indices = indices;
    this.refresh();
  }

  /** Marks an image as the current one, and scrolls to it. */
  mark(index) {
    this.current = index;
    const top = Math.floor(this.indices.indexOf(index) / this.#columns) * this.cell[1];
    const { scrollTop, clientHeight } = this.element;
    this.element.scrollTop = Math.min(top, Math.max(scrollTop, top + this.cell[1] - clientHeight));
    this.refresh();
  }

  refresh(delay = 0) {
    this.#render();
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => fetchImages(this.#inView().map((position) => this.indices[position])), delay);
  }

  get #columns() {
    return Math.max(1, Math.floor(this.element.clientWidth / this.cell[0]));
  }

  #inView() {
    const { scrollTop, clientHeight } = this.element;
    if (!clientHeight) return [];
    const first = Math.max(0, Math.floor(scrollTop / this.cell[1]) - 1) * this.#columns;
    const end = Math.min((Math.ceil((scrollTop + clientHeight) / this.cell[1]) + 1) * this.#columns, this.indices.length);
    return Array.from({ length: Math.max(0, end - first) }, (_, offset) => first + offset);
  }

  #render() {
    const [columns, height] = [this.#columns, this.cell[1]];
    this.#content.style.height = `${Math.ceil(this.indices.length / columns) * height}px`;
    const wanted = new Set(this.#inView());
    for (const [position, cell] of this.#cells) {
      if (wanted.has(position) && cell.index === this.indices[position]) continue;
      cell.element.remove();
      this.#cells.delete(position);
    }
    for (const position of wanted) {
      if (!this.#cells.has(position)) this.#cells.set(position, this.#newCell(this.indices[position]));
      const cell = this.#cells.get(position);
      Object.assign(cell.element.style, {
        left: `${(100 * (position % columns)) / columns}%`,
        top: `${Math.floor(position / columns) * height}px`,
        width: `${100 / columns}%`,
        height: `${height}px`,
      });
      cell.element.setAttribute("aria-current", cell.index === this.current);
      if (imageAt(cell.index)) fill(cell, imageAt(cell.index));
    }
  }

  #newCell(index) {
    const element = onClick(html("button", { class: "thumbnail" }), () => this.onOpen(index));
    this.#content.append(element);
    return { index, element };
  }
}

function fill(cell, image) {
  const [state, stateName] = image.problem ? ["problem", "Left out"] : stateOf(image);
  const boxes = boxesOf(image);
  if (cell.boxes === boxes && cell.state === state) return;
  Object.assign(cell, { boxes, state });
  const { index, name, width, height } = image;
  if (!cell.element.firstChild) {
    const drawing = picture(`images/${index}?size=small`, [0, 0, width, height], []);
    cell.element.append(drawing, html("span"), html("span", { class: "caption" }, name));
    cell.element.title = name;
  }
  const [drawing, badge] = cell.element.children;
  drawing.querySelectorAll("rect").forEach((shape) => shape.remove());
  drawing.append(...outlines(boxes));
  Object.assign(badge, { className: `badge ${state}`, textContent: stateName, hidden: state === "model" });
}
