// A new photo, dropped anywhere on the page, with the current model's detections.

import { ask } from "./api.js";
import { byId, counted, onClick } from "./dom.js";
import { dismiss, notify } from "./notice.js";
import { figure } from "./shapes.js";

const PICTURE = [900, 520];

async function detect(file) {
  if (!file) return;
  notify(`Looking at ${file.name}…`);
  const photo = await ask("POST", "detect", file);
  if (!photo) return;
  dismiss();
  byId("photo-title").textContent = `Model ${photo.model} finds ${counted(photo.boxes.length, "object")} in ${file.name}`;
  byId("photo-picture").replaceChildren(figure(photo, photo.boxes, PICTURE));
  if (!byId("photo").open) byId("photo").showModal();
}

document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  event.preventDefault();
  detect(event.dataTransfer.files[0]);
});
// The view behind the dialog must not get its keys.
byId("photo").addEventListener("keydown", (event) => event.stopPropagation());
onClick(byId("choose-photo"), () => byId("photo-file").click());
byId("photo-file").addEventListener("change", ({ target }) => {
  detect(target.files[0]);
  target.value = "";
});
