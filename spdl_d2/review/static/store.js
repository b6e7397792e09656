// The page's copy of the server's state, and the saving of every change.

const RETRY_MILLISECONDS = 2000;
const KEEPALIVE_BYTES = 30000; // Browsers finish only small requests once the page has closed.

export class Store {
  state = null; // What GET /api/state answers.
  offline = false;
  #unsaved = new Map(); // From an image's index to its boxes, or to null for "not corrected".
  #saving = null;
  #edits = 0;
  #tabs = new BroadcastChannel("spdl-review");

  constructor({ onUpdate, onNotice }) {
    Object.assign(this, { onUpdate, onNotice });
    this.#tabs.onmessage = () => this.refresh();
  }

  get pending() {
    return this.#unsaved.size > 0;
  }

  image(index) {
    return this.state.images.find((image) => image.index === index);
  }

  /** The image's corrected boxes, or null if it still has the model's. */
  correction({ index }) {
    return this.#unsaved.has(index) ? this.#unsaved.get(index) : this.image(index).correction;
  }

  /** Resolves to {status, ...the JSON answer}, and rejects if the server cannot be reached. */
  async request(method, path, content) {
    const body = content && JSON.stringify(content);
    // Another run may be served on this port by now, and must not get this one's boxes.
    const headers = { "Content-Type": "application/json", "X-Run": this.state?.id ?? "" };
    const keepalive = Boolean(body) && body.length < KEEPALIVE_BYTES;
    const response = await fetch(path, { method, headers, body, keepalive });
    return { ...(await response.json()), status: response.status };
  }

  async refresh() {
    await this.#saving;
    const edits = this.#edits;
    const answer = await this.request("GET", "/api/state").catch(() => null);
    this.offline = !answer;
    if (answer?.error) this.onNotice(answer.error);
    else if (edits !== this.#edits) return this.refresh(); // The answer may predate an edit.
    else if (answer) this.state = answer;
    if (this.state) this.onUpdate();
  }

  /** Asks the server for something other than a save, once all saves are done. True if it agreed. */
  async post(path, content = {}) {
    await this.#saving;
    const answer = await this.request("POST", path, content).catch(() => ({}));
    if (answer.error) this.onNotice(answer.error);
    this.#tabs.postMessage("changed");
    return answer.status === 200;
  }

  save({ index }, boxes) {
    this.#edits += 1;
    this.#unsaved.set(index, boxes);
    this.#saving ??= this.#sendAll().finally(() => (this.#saving = null));
    this.onUpdate();
  }

  /** One request at a time, so that changes arrive in order. None is given up on a failure. */
  async #sendAll() {
    while (this.pending) {
      const [[index, boxes]] = this.#unsaved;
      const image = this.image(index);
      const content = { boxes, revision: image.revision };
      const answer = await this.request("PUT", `/api/corrections/${index}`, content).catch(() => ({}));
      const conflict = answer.status === 409;
      this.offline = answer.status !== 200 && !conflict && answer.status !== 400;
      if (answer.error) this.onNotice(answer.error);
      if (answer.image) Object.assign(image, answer.image);
      const changedSince = this.#unsaved.get(index) !== boxes;
      if (conflict || (!this.offline && !changedSince)) this.#unsaved.delete(index);
      this.onUpdate();
      if (this.offline) await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
    }
    this.#tabs.postMessage("changed");
  }
}
