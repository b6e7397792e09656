// The view "Gallery": all images, searched and filtered.

import { byId, counted, setOptions } from "./dom.js";
import { forget } from "./images.js";
import { latestOnly } from "./saving.js";
import { classOptions, session } from "./session.js";
import { Thumbnails } from "./thumbnails.js";
import { showView } from "./views.js";

const CELL = [176, 156];

const form = byId("gallery-filters");
const get = latestOnly();
const query = () => new URLSearchParams(new FormData(form)).toString();
const grid = new Thumbnails(byId("gallery-grid"), CELL, (image) => showView("editor", { image, query: query() }));

async function refresh() {
  setOptions(form.elements.label, [["", "Every class"], ...classOptions()]);
  setOptions(form.elements.doubt, [["", "In doubt or not"], ["any", "Any doubt"], ...session.state.doubts]);
  byId("gallery-count").textContent = "Searching…";
  const answer = await get(`images?${query()}`);
  if (!answer) return;
  const [found, all] = [answer.indices.length, counted(session.state.counts.images, "image")];
  byId("gallery-count").textContent = found === session.state.counts.images ? all : `${found.toLocaleString("en")} of ${all}`;
  forget();
  grid.show(answer.indices);
}

form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", () => {
  grid.element.scrollTop = 0;
  refresh();
});

export const gallery = {
  refresh,

  /** With a `state`, it shows all images in that state. */
  enter({ state } = {}) {
    if (state) {
      form.reset();
      form.elements.state.value = state;
    }
    return refresh();
  },
};
