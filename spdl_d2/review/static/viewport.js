// Which part of an image an <svg> shows. Its coordinates are the image's own pixels.

import { clamp } from "./geometry.js";

const MARGIN = 18; // Screen pixels around the whole image.
const MAX_ZOOM = 60;

export class Viewport {
  size = [1, 1];
  zoom = 1;
  centre = [0, 0];

  constructor(element) {
    this.element = element;
  }

  reset(size) {
    Object.assign(this, { size, zoom: 1 });
  }

  /** The size of a screen pixel. */
  get unit() {
    const room = [this.element.clientWidth, this.element.clientHeight];
    return Math.max(...this.size.map((side, axis) => side / Math.max(room[axis] - 2 * MARGIN, 1))) / this.zoom;
  }

  /** Sets the element's view, and returns it as a box. */
  apply() {
    const extent = [this.element.clientWidth * this.unit, this.element.clientHeight * this.unit];
    // The image's edges may come as far into the view as they are when all of it is shown.
    this.centre = this.size.map((side, axis) => {
      const half = side / 2 / this.zoom;
      return clamp(this.centre[axis], half, side - half);
    });
    const [x, y] = this.centre.map((value, axis) => value - extent[axis] / 2);
    this.element.setAttribute("viewBox", [x, y, ...extent].join(" "));
    return [x, y, x + extent[0], y + extent[1]];
  }

  /** The `fixed` point stays where it is on the screen. */
  zoomBy(factor, fixed = this.centre) {
    const before = this.zoom;
    this.zoom = clamp(before * factor, 1, MAX_ZOOM);
    this.centre = fixed.map((value, axis) => value + ((this.centre[axis] - value) * before) / this.zoom);
  }

  move(offset) {
    this.centre = this.centre.map((value, axis) => value + offset[axis]);
  }

  pointOf({ clientX, clientY }) {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(this.element.getScreenCTM().inverse());
    return [x, y];
  }
}
