// Undo and redo, over all images that this window has changed.

import { imageAt, save, workOn } from "./images.js";
import { notify } from "./notice.js";
import { sameWork, withoutChange } from "./work.js";

export class History {
  // Of {index, from, to, selected: [before, after], run}.
  #steps = { undo: [], redo: [] };
  #announced = null; // The step on another image that the person has been told of.

  /** `show(index, selected)` opens an image, and selects one of its boxes. */
  constructor(show) {
    this.show = show;
  }

  has(direction) {
    return this.#steps[direction].length > 0;
  }

  /** Saves a change. It joins the last step if it has the same `run`, which may be any object. Returns the step. */
  record(image, to, selected, run = null) {
    const from = workOn(image);
    if (sameWork(from, to)) return;
    const last = this.#steps.undo.at(-1);
    if (run && last?.run === run && sameWork(last.to, from)) last.to = to;
    else this.#steps.undo.push({ index: image.index, from, to, selected, run });
    this.#steps.redo = [];
    this.#announced = null;
    save(image, to);
    return this.#steps.undo.at(-1);
  }

  /** Takes back this very step, whatever has been done since. A notice's button calls it. */
  revert(step) {
    const image = imageAt(step.index);
    this.record(image, withoutChange(step, workOn(image), image.model_boxes), [-1, -1]);
    this.show(step.index, -1);
  }

  /** `direction` is "undo" or "redo", and `current` the index of the image on show. */
  travel(direction, current) {
    const step = this.#steps[direction].at(-1);
    if (!step) return;
    const image = imageAt(step.index);
    if (step.index !== current && this.#announced !== step) {
      this.#announced = step;
      const go = () => (this.#announced === step ? this.travel(direction, current) : this.revert(step));
      const actions = { [`Go there and ${direction}`]: go };
      return notify(`That change was on another image, ${image.name}. Ask again to ${direction} it.`, { actions, passing: true });
    }
    this.#announced = null;
    this.#steps[direction].pop();
    if (!sameWork(workOn(image), step.to)) {
      return notify(`That change was left as it is, because another window has changed ${image.name} since.`);
    }
    const reverse = { index: step.index, from: step.to, to: step.from, selected: step.selected.toReversed() };
    this.#steps[direction === "undo" ? "redo" : "undo"].push(reverse);
    save(image, step.from);
    this.show(step.index, step.selected[0]);
  }
}
