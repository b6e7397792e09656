// Boxes that the server proposes. They are dashed, and change nothing until the person keeps them.

import { ask, request } from "./api.js";
import { iou, overlap } from "./geometry.js";
import { isModels } from "./images.js";
import { notify } from "./notice.js";
import { announceChange, session } from "./session.js";

const SAME_BOX_IOU = 0.7;

export class Proposals {
  waiting = false; // Whether the server has been asked, and has not answered.
  replaces = null; // The box in whose place they would be kept.
  #choices = []; // Lists of boxes: from the part to the whole, or from few objects to many.
  #place = 0;
  #label = 0;
  #point = null; // Where the click was, if there was one.
  #basis = null; // The canvas's boxes when it asked. Any edit, or another image, ends the proposal.

  /** `onChange()` is called whenever there is something else to show. */
  constructor(canvas, onChange) {
    Object.assign(this, { canvas, onChange });
  }

  get #isCurrent() {
    const { image, boxes, selected } = this.canvas;
    const basis = this.#basis;
    return basis !== null && basis.index === image.index && basis.content === JSON.stringify(boxes) && basis.selected === selected;
  }

  get isWaiting() {
    return this.waiting && this.#isCurrent;
  }

  /** The {box, label} items on show. */
  get shown() {
    const boxes = this.#isCurrent ? (this.#choices[this.#place] ?? []) : [];
    const label = this.#point && !this.replaces ? this.canvas.label : this.#label;
    return boxes.filter((box) => box !== this.replaces?.box).map((box) => ({ box, label }));
  }

  get isOfClick() {
    return this.#point !== null;
  }

  dismiss() {
    this.#basis = null;
  }

  /** Has the server get ready, so that the first click is answered at once. */
  prepare() {
    request("POST", `proposals/${this.canvas.image.index}/prepare`, {});
  }

  /** Proposes a box around the object at `point`; in the place of the box `replaces`, if there is one. */
  async at(point, replaces = null) {
    const { image, boxes, label: next } = this.canvas;
    const label = replaces?.label ?? next;
    const examples = boxes.filter((item) => item.label === label && !isModels(image, item)).map(({ box }) => box);
    const answer = await this.#ask("at", { point, label, examples }, point, replaces);
    if (!answer) return;
    // A click on a box that is right only selects it.
    if (replaces && answer.choices.length && iou(answer.choices[answer.start][0], replaces.box) >= SAME_BOX_IOU) {
      this.#choices[this.#place] = [replaces.box];
    }
    if (!answer.choices.length && !replaces) this.#offerSam("No box was found there.");
    this.onChange();
  }

  /** Proposes the other objects that look like the selected box's. */
  async alike() {
    const { boxes, selected } = this.canvas;
    const answer = await this.#ask("alike", { ...boxes[selected], boxes: boxes.map(({ box }) => box) }, null, null);
    if (!answer) return;
    if (!this.shown.length) notify(`Nothing else looks much like it.${answer.choices.length > 1 ? " Press W for the nearest." : ""}`, { passing: true });
    this.onChange();
  }

  /** With 1 a larger box or more objects, and with -1 the opposite. */
  step(direction) {
    if (!this.#isCurrent || this.waiting) return;
    if (this.#choices[this.#place + direction]) this.#place += direction;
    else if (this.#point) this.#offerSam(`There is no ${direction > 0 ? "larger" : "smaller"} box there.`);
    this.onChange();
  }

  /** Drops one of the others like a box, if one lies at `point`. */
  dropAt([x, y]) {
    const item = !this.#point && this.shown.find(({ box }) => overlap(box, [x, y, x, y]));
    if (!item) return false;
    this.#choices = this.#choices.map((boxes) => boxes.filter((box) => String(box) !== String(item.box)));
    this.onChange();
    return true;
  }

  keep() {
    const { canvas, shown } = this;
    const kept = [...canvas.boxes.filter((_, index) => !this.replaces || index !== canvas.selected), ...shown];
    this.dismiss();
    canvas.picked = false;
    canvas.commit(kept, kept.length - 1);
  }

  async #ask(kind, content, point, replaces) {
    const { image, boxes, selected } = this.canvas;
    const basis = (this.#basis = { index: image.index, content: JSON.stringify(boxes), selected });
    [this.#choices, this.#point, this.#label] = [[], point, content.label];
    Object.assign(this, { replaces, waiting: true });
    this.onChange();
    const answer = await ask("POST", `proposals/${image.index}/${kind}`, content);
    if (basis !== this.#basis) return null;
    this.waiting = false;
    if (answer) [this.#choices, this.#place] = [answer.choices, answer.start];
    else this.onChange();
    return this.#isCurrent ? answer : null;
  }

  #offerSam(news) {
    if (session.state.sam) return notify(`${news} Drag to draw one.`, { passing: true });
    const agree = async () => {
      const [point, replaces] = [this.#point, this.replaces];
      if ((await useSam()) && this.#isCurrent && point === this.#point) this.at(point, replaces);
    };
    notify(`${news} SAM 2 can look for others. Its weights, about 150 MB, are downloaded if this machine lacks them.`, { actions: { "Use SAM": agree } });
  }
}

/** The download is no work to save, and may fail for good, so it does not wait in the outbox. */
export async function useSam() {
  notify("Fetching SAM 2…");
  if (!(await ask("POST", "sam", {}))) return false;
  await announceChange();
  notify("SAM 2 now answers clicks too.", { passing: true });
  return true;
}
