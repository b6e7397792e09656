// The one way to change the run: an outbox that sends changes in order, until the server has them.

import { ask, request } from "./api.js";
import { notify } from "./notice.js";
import { announceChange, tell } from "./session.js";
import { mergeWork } from "./work.js";

const RETRY_MILLISECONDS = 1000;
const STORAGE_KEY = `outbox ${location.pathname}`;
const FINAL_STATUSES = [200, 400, 409]; // After any other, such as a full disk's, it tries again.

class Outbox {
  failure = ""; // Why the last try failed.
  changes = 0; // How many it has been given.
  onWorkSaved = () => {}; // Is told an image's index and the work that the server holds, after each answer.
  // Each is {method, path, content}, or the boxes of the image `index`: `base`, its work as the server
  // last gave it; `wanted`, its work now; and `sent`, the work in a request that has had no answer.
  #entries = JSON.parse(sessionStorage.getItem(STORAGE_KEY)) ?? [];
  #sending = null;

  constructor() {
    if (this.pending) this.#sending = this.#sendAll();
  }

  get pending() {
    return this.#entries.length > 0;
  }

  wanted(index) {
    return this.#entryOf(index)?.wanted;
  }

  putWork({ index, name, work, model_boxes: modelBoxes }, wanted) {
    if (!this.#entryOf(index)) this.#entries.push({ index, name, modelBoxes, base: work });
    this.#entryOf(index).wanted = wanted;
    this.#start();
  }

  /** Resolves to whether the server made the change. If it refused, the person has been told why. */
  put(method, path, content) {
    return new Promise((resolve) => {
      this.#entries.push({ method, path, content, resolve });
      this.#start();
    });
  }

  /** Resolves once everything is saved. */
  async emptied() {
    await this.#sending;
  }

  #entryOf(index) {
    return this.#entries.find((entry) => !entry.path && entry.index === index);
  }

  #start() {
    this.changes += 1;
    this.#keep();
    this.#sending ??= this.#sendAll();
    tell("saving");
  }

  /** Lets the changes outlive a reload. If they are too large for that, the page still asks first. */
  #keep() {
    try {
      sessionStorage.setItem(STORAGE_KEY, JSON.stringify(this.#entries));
    } catch {
      sessionStorage.removeItem(STORAGE_KEY);
    }
  }

  async #sendAll() {
    while (this.pending) {
      const [entry] = this.#entries;
      await (entry.path ? this.#sendChange(entry) : this.#sendWork(entry));
      this.#keep();
      tell("saving");
      if (this.failure) await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
    }
    this.#sending = null;
    announceChange();
  }

  /** Resolves to the answer, or to null if the request must be repeated, which is harmless. */
  async #send(method, path, content) {
    const answer = await request(method, path, content);
    if (answer.status && answer.error && answer.error !== this.failure) notify(answer.error);
    this.failure = FINAL_STATUSES.includes(answer.status) ? "" : answer.error;
    return this.failure ? null : answer;
  }

  async #sendChange({ method, path, content, resolve }) {
    const answer = await this.#send(method, path, content);
    if (!answer) return;
    this.#entries.shift();
    this.#keep();
    await announceChange();
    resolve?.(answer.status === 200); // After a reload, nobody waits for it.
  }

  async #sendWork(entry) {
    // The server may have saved a request that it never answered. Repeating that very request
    // tells what the later edits build on.
    entry.sent ??= entry.wanted;
    this.#keep();
    const answer = await this.#send("PUT", `work/${entry.index}`, { base: entry.base, wanted: entry.sent });
    if (!answer) return;
    const { status, work } = answer;
    if (status === 409) {
      entry.wanted = mergeWork(entry.base, entry.wanted, work, entry.modelBoxes);
      notify(`${entry.name} was changed in another window too. Both changes are kept, as a draft.`);
    } else if (JSON.stringify(entry.sent) === JSON.stringify(entry.wanted)) {
      this.#entries.shift();
    }
    entry.sent = null;
    if (work) this.onWorkSaved(entry.index, (entry.base = work));
    tell("images");
  }
}

export const outbox = new Outbox();
export const change = (method, path, content) => outbox.put(method, path, content);

/**
 * A function that GETs a path, with an answer that is newer than all of this window's changes.
 * It resolves to null if it has been called again meanwhile.
 */
export function latestOnly() {
  let calls = 0;
  return async (path) => {
    const call = ++calls;
    for (;;) {
      await outbox.emptied();
      const before = outbox.changes;
      const answer = call === calls ? await ask("GET", path) : null;
      if (call !== calls) return null;
      if (!answer || before === outbox.changes) return answer;
    }
  };
}
