// The changes that the server has yet to confirm, and the sending of them.

import { request } from "./api.js";
import { notify } from "./notice.js";
import { announceChange, tell } from "./session.js";
import { mergeWork } from "./work.js";

const RETRY_MILLISECONDS = 1000;
const STORAGE_KEY = `unsaved ${location.pathname}`;

export class Outbox {
  failure = ""; // Why the last try failed.
  // By an image's index: `base`, its work as the server last gave it; `wanted`, its work now; and
  // `sent`, the work in a request that has had no answer.
  #entries = new Map(JSON.parse(sessionStorage.getItem(STORAGE_KEY)));
  #sending = null;

  /** `onSaved(index, work)` is told what the server holds, after each answer. */
  constructor(onSaved) {
    this.onSaved = onSaved;
    if (this.pending) this.#start();
  }

  get pending() {
    return this.#entries.size > 0;
  }

  wanted(index) {
    return this.#entries.get(index)?.wanted;
  }

  put({ index, name, work, model_boxes: modelBoxes }, wanted) {
    if (!this.#entries.has(index)) this.#entries.set(index, { name, modelBoxes, base: work });
    this.#entries.get(index).wanted = wanted;
    this.#keep();
    this.#start();
  }

  /** Resolves once everything is saved. */
  async emptied() {
    await this.#sending;
  }

  #start() {
    this.#sending ??= this.#sendAll();
  }

  /** Lets the changes outlive a reload. If they are too large for that, the page still asks first. */
  #keep() {
    try {
      sessionStorage.setItem(STORAGE_KEY, JSON.stringify([...this.#entries]));
    } catch {
      sessionStorage.removeItem(STORAGE_KEY);
    }
  }

  async #sendAll() {
    while (this.pending) {
      const [[index, entry]] = this.#entries;
      await this.#send(index, entry);
      this.#keep();
      tell("images");
      if (this.failure) await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
    }
    this.#sending = null;
    announceChange();
  }

  async #send(index, entry) {
    // The server may have saved a request that it never answered. Repeating that very request,
    // which is harmless, tells what the later edits build on.
    entry.sent ??= entry.wanted;
    this.#keep();
    const { status, error, work } = await request("PUT", `work/${index}`, { base: entry.base, wanted: entry.sent });
    if (status && error && error !== this.failure) notify(error);
    this.failure = [200, 400, 409].includes(status) ? "" : error;
    if (this.failure) return;

    if (status === 409) {
      entry.wanted = mergeWork(entry.base, entry.wanted, work, entry.modelBoxes);
      notify(`${entry.name} was changed in another window too. Both changes are kept, as a draft.`);
    } else if (JSON.stringify(entry.sent) === JSON.stringify(entry.wanted)) {
      this.#entries.delete(index);
    }
    entry.sent = null;
    if (work) this.onSaved(index, (entry.base = work));
  }
}
