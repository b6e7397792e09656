// What the page knows of single images. They are fetched as they come into view.

import { ask } from "./api.js";
import { outbox } from "./saving.js";
import { tell } from "./session.js";
import { sameBoxes, shownBoxes } from "./work.js";

const STATES = { model: "Model-labelled", given: "Given", draft: "Draft", done: "Done" };

const known = new Map(); // From an index to what GET api/cards says of that image.
const fresh = new Set(); // The indices that are up to date, or on their way.
const saves = new Map(); // How often each image has been saved.
let held = null;

outbox.onWorkSaved = (index, work) => {
  saves.set(index, (saves.get(index) ?? 0) + 1);
  if (known.has(index)) known.get(index).work = work;
};

export const imageAt = (index) => known.get(index);
export const workOn = (image) => outbox.wanted(image.index) ?? image.work;
export const boxesOf = (image) => shownBoxes(workOn(image), image.model_boxes);

/** Whether the item is a box as the model drew it, which nobody has accepted. */
export const isModels = (image, item) => !image.given && !workOn(image).correction && image.model_boxes.some((own) => sameBoxes([own], [item]));

/** A key of STATES, and its name. */
export function stateOf(image) {
  const { draft, correction } = workOn(image);
  const state = draft ? "draft" : correction ? "done" : image.given ? "given" : "model";
  return [state, STATES[state]];
}

export function save(image, work) {
  outbox.putWork(image, work);
  tell("images");
}

/** Keeps the model's boxes of this image as they are, even if another model becomes current. */
export function hold(index) {
  held = index;
}

/** Has every image fetched anew when it is next needed. */
export function forget() {
  fresh.clear();
}

export async function fetchImages(indices) {
  const missing = indices.filter((index) => !fresh.has(index));
  if (!missing.length) return;
  missing.forEach((index) => fresh.add(index));
  const savesBefore = new Map(saves);
  const answer = await ask("GET", `cards?indices=${missing}`);
  if (!answer) return missing.forEach((index) => fresh.delete(index));
  for (const image of answer.images) {
    const { index } = image;
    const old = known.get(index);
    if (old && saves.get(index) !== savesBefore.get(index)) image.work = old.work; // The answer predates it.
    if (old && index === held) image.model_boxes = old.model_boxes;
    known.set(index, image);
  }
  tell("images");
}
