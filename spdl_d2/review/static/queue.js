// The images that the editor steps through: one of each class and then the hardest, or those that the gallery showed.

import { byId, counted, onClick } from "./dom.js";
import { latestOnly } from "./saving.js";
import { Thumbnails } from "./thumbnails.js";

const BATCH = 20;
const CELL = [96, 78];

export class Queue {
  query = null; // The gallery's query, or null for the hardest images.
  asked = {}; // Why, for each image that is asked for as the first of its class.
  #limit = BATCH;
  #get = latestOnly();
  #getAsked = latestOnly();

  /** `onOpen(index)` is told which image to show. */
  constructor(onOpen) {
    this.strip = new Thumbnails(byId("queue"), CELL, onOpen);
    onClick(byId("more"), () => this.lengthen());
    onClick(byId("to-hardest"), async () => {
      await this.load(null, null);
      if (this.firstUndone !== undefined) onOpen(this.firstUndone);
    });
  }

  get position() {
    return this.strip.indices.indexOf(this.strip.current);
  }

  neighbour(offset) {
    return this.strip.indices[this.position + offset];
  }

  /**
   * Lists the images that are still asked for after the current one: an image may have settled
   * other classes than its own, or not its own. True if there were some, and are none now.
   */
  async askAgain() {
    const answer = Object.keys(this.asked).length && (await this.#getAsked("hardest?limit=0"));
    if (!answer || this.query !== null) return false;
    const [listed, cut] = [this.strip.indices, this.position + 1];
    const later = listed.slice(cut).filter((index) => !(index in this.asked) || answer.indices.includes(index));
    this.asked = answer.asked;
    this.strip.show([...new Set([...listed.slice(0, cut), ...answer.indices.filter((index) => index in this.asked), ...later])]);
    this.#renderTitle();
    return !Object.keys(this.asked).length;
  }

  #renderTitle() {
    const left = Object.keys(this.asked).length;
    const hardest = left ? `One of each class: ${left} to box` : "Hardest images";
    byId("queue-title").textContent = this.query === null ? hardest : `${counted(this.strip.indices.length, "image")} from the gallery`;
  }

  /** The list stays as it is while images get done, so that "Previous" goes where it went before. */
  async load(query, current = this.strip.current) {
    byId("queue-title").textContent = "Choosing images…";
    const answer = await this.#get(query === null ? `hardest?limit=${this.#limit}` : `images?${query}`);
    if (!answer) return;
    const { indices, more, done = 0, asked = {} } = answer;
    Object.assign(this, { query, asked });
    this.firstUndone = indices[done] ?? indices[0];
    this.strip.show(current === null || indices.includes(current) ? indices : indices.toSpliced(done, 0, current));
    this.#renderTitle();
    byId("more").hidden = !more;
    byId("to-hardest").hidden = query === null;
  }

  /** Adds the next hardest images at the end. False if there are none. */
  async lengthen() {
    if (this.query !== null) return false;
    const answer = await this.#get(`hardest?limit=${(this.#limit += BATCH)}`);
    if (!answer) return false;
    const { length } = this.strip.indices;
    this.strip.show([...new Set([...this.strip.indices, ...answer.indices.slice(answer.done)])]);
    byId("more").hidden = !answer.more;
    return this.strip.indices.length > length;
  }
}
