// Where the person is: the view, the editor's image and its list. A restart returns there.

import { request } from "./api.js";
import { session } from "./session.js";

const place = { view: "editor", image: null, query: null };
let isSaving = false;
let saved = "";

/** The address says where a reload was, and the server where the last visit ended. */
export function startingPlace() {
  Object.assign(place, session.state.place);
  const [view, index] = location.hash.slice(1).split("/");
  if (view) place.view = view;
  if (/^\d+$/.test(index) && index < session.state.counts.images) place.image = Number(index);
  return { ...place };
}

async function save() {
  history.replaceState(null, "", place.view === "editor" && place.image !== null ? `#editor/${place.image}` : `#${place.view}`);
  if (isSaving) return;
  isSaving = true;
  while (saved !== JSON.stringify(place)) {
    saved = JSON.stringify(place);
    await request("PUT", "place", place);
  }
  isSaving = false;
}

export function rememberView(view) {
  // "Back" returns to the view before. A change of the address has made that entry already.
  const [shown] = location.hash.slice(1).split("/");
  if (view !== place.view && shown === place.view) history.pushState(null, "");
  place.view = view;
  save();
}

export function rememberImage(image, query) {
  Object.assign(place, { image, query });
  save();
}
