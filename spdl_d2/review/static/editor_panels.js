// What stands around the editor's canvas: the image's name and state, the tools, and the classes.

import { button, byId, counted, html, setOptions, swatch } from "./dom.js";
import { stateOf, workOn } from "./images.js";
import { classOptions, session } from "./session.js";

const HINTS = {
  model: "Box every object: the rest is learnt as background.",
  given: "These boxes were given for training.",
  draft: "A draft is saved, but not learnt from until it is done.",
  done: "The next retraining learns from this image.",
};

function renderAbout(image, request) {
  const [state, stateName] = stateOf(image);
  const { draft, correction } = workOn(image);
  byId("image-name").textContent = byId("image-name").title = image.name;
  byId("image-state").className = `badge ${state}`;
  byId("image-state").textContent = state === "done" && !correction.length ? "Done, and empty" : stateName;
  const tags = image.tags.map((label) => session.state.classes[label]?.name);
  const isAsked = Boolean(request) && !correction;
  const remark = isAsked ? request : state === "model" ? image.reason : ""; // It is about the model's boxes.
  byId("image-reason").classList.toggle("asked", isAsked);
  const source = image.model_labelled ? " (model-labelled)" : "";
  byId("image-reason").textContent = byId("image-reason").title = `${tags.length ? `Tags${source}: ${tags.join(", ")}` : `No tags${source}`}. ${remark}`;
  byId("hint").textContent = draft && correction ? "Until this draft is done, your earlier boxes count." : HINTS[state];
  byId("reset").disabled = !draft && !correction;
}

function renderClasses(canvas, chooseClass) {
  const list = byId("class-list");
  const content = JSON.stringify(session.state.classes);
  if (list.dataset.content !== content) {
    list.dataset.content = content;
    list.replaceChildren(
      ...session.state.classes.map(({ name, colour }, label) => {
        const entry = button(swatch(colour), () => chooseClass(label), { title: name });
        entry.append(html("span", {}, name), html("small"), label < 9 ? html("kbd", {}, String(label + 1)) : "");
        return entry;
      }),
    );
  }
  const chosen = canvas.relabels ? canvas.boxes[canvas.selected].label : canvas.label;
  byId("class-title").textContent = canvas.relabels ? "Class of the selected box" : "Class of the next box";
  [...list.children].forEach((entry, label) => {
    const count = canvas.boxes.filter((item) => item.label === label).length;
    entry.setAttribute("aria-pressed", label === chosen);
    entry.querySelector("small").textContent = count ? counted(count, "box", "boxes") : "";
  });
}

function renderTools({ image, boxes, selected, drawing, hidden }) {
  byId("draw").setAttribute("aria-pressed", drawing);
  byId("hide").setAttribute("aria-pressed", hidden);
  byId("delete").disabled = byId("box-class").disabled = selected < 0;
  setOptions(byId("box-class"), classOptions());
  byId("box-class").value = boxes[selected]?.label ?? "";
  byId("canvas-sign").hidden = !hidden && !image.problem;
  byId("canvas-sign").textContent = image.problem || "The boxes are hidden. Press H to show them.";
}

function renderProposals(canvas, { shown, isWaiting, isOfClick, replaces }) {
  const keep = isOfClick ? (replaces ? "Use the dashed box" : "Keep the dashed box") : `Keep ${counted(shown.length, "dashed box", "dashed boxes")}`;
  byId("accept-text").textContent = shown.length ? keep : "Done, and next";
  byId("proposal-tools").hidden = !shown.length;
  byId("hint").hidden = shown.length > 0;
  if (isWaiting) byId("hint").textContent = "Looking…";
  byId("smaller").firstChild.data = isOfClick ? "Smaller " : "Fewer ";
  byId("larger").firstChild.data = isOfClick ? "Larger " : "More ";
  byId("alike").disabled = canvas.selected < 0;
  byId("use-sam").hidden = session.state.sam;
}

/** `request` says why this image is asked for, if it is. */
export function renderPanels(canvas, proposals, request, chooseClass) {
  renderAbout(canvas.image, request);
  renderClasses(canvas, chooseClass);
  renderTools(canvas);
  renderProposals(canvas, proposals);
}
