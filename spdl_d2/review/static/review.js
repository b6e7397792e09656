// The page: it joins the store, the editor, the buttons and the keys.

import { byId, html } from "./drawing.js";
import { Editor } from "./editor.js";
import { showResult } from "./result.js";
import { Store } from "./store.js";

const POLL_MILLISECONDS = 700;
const ZOOM_STEP = 1.5;
const PAN_PIXELS = 80;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const store = new Store({ onUpdate: render, onNotice: notify });
const history = { undo: [], redo: [] }; // Of {index, from, to}: an image's correction, before and after.
let editor = null;
let current = null; // The index of the image on show.
let poll = null;
let awaitingResult = false;

const image = () => store.image(current);
const position = () => store.state.images.indexOf(image());
const isCorrected = (item) => store.correction(item) !== null;
const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

function notify(text) {
  byId("notice-text").textContent = text;
  byId("notice").hidden = !text;
}

// What the user can do.

function open(index) {
  current = index;
  render();
  byId("queue").children[position()].scrollIntoView({ block: "nearest" });
}

function step(offset) {
  const target = store.state.images[position() + offset];
  if (target) open(target.index);
}

function change(boxes) {
  const from = store.correction(image());
  if (same(from, boxes)) return render();
  history.undo.push({ index: current, from, to: boxes });
  history.redo = [];
  store.save(image(), boxes);
}

/** Takes back the last change in `source`, on whichever image it was made. */
function revert(source, destination) {
  const last = history[source].pop();
  const target = last && store.image(last.index);
  if (!target) return render();
  open(last.index);
  if (!same(store.correction(target), last.to)) {
    return notify("That change was left as it is, because another tab has changed the image since.");
  }
  history[destination].push({ index: last.index, from: last.to, to: last.from });
  editor.select(-1);
  store.save(target, last.from);
}

function accept() {
  change(editor.boxes);
  const { images, more } = store.state;
  const next = images[position() + 1] ?? images.find((item) => !isCorrected(item));
  if (next) open(next.index);
  else notify(`That was the last image. Press Retrain${more ? ", or ask for more images" : ""}.`);
}

function arrow([right, down], resize) {
  if (editor.selected >= 0) editor.nudge(right, down, resize);
  else if (editor.zoomed) editor.pan(right * PAN_PIXELS, down * PAN_PIXELS);
  else step(right + down);
}

async function retrain() {
  notify("");
  byId("retrain").disabled = true;
  awaitingResult = await store.post("/api/retrain", { hold_out: byId("hold-out").checked });
  await store.refresh();
}

// By the id of the button that does it.
const actions = {
  accept,
  retrain,
  previous: () => step(-1),
  next: () => step(1),
  draw: () => {
    editor.drawing = !editor.drawing;
    render();
  },
  delete: () => editor.deleteSelected(),
  empty: () => change([]),
  reset: () => change(null),
  undo: () => revert("undo", "redo"),
  redo: () => revert("redo", "undo"),
  "zoom-in": () => editor.zoomBy(ZOOM_STEP),
  "zoom-out": () => editor.zoomBy(1 / ZOOM_STEP),
  "zoom-fit": () => editor.zoomBy(0),
  more: () => store.post("/api/more").then(() => store.refresh()),
  "show-result": () => showResult(store.state.result, store.state.classes),
};

const keys = {
  enter: actions.accept,
  n: actions.next,
  p: actions.previous,
  d: actions.draw,
  e: actions.empty,
  r: actions.reset,
  f: actions["zoom-fit"],
  "+": actions["zoom-in"],
  "=": actions["zoom-in"],
  "-": actions["zoom-out"],
  delete: actions.delete,
  backspace: actions.delete,
  escape: () => editor.cancel(),
  b: () => editor.addBox(),
  h: () => editor.canvas.classList.toggle("bare"),
  s: (direction) => editor.selectNext(direction),
  c: (direction) => {
    const count = editor.classes.length;
    editor.setLabel((editor.label + direction + count) % count);
  },
};

function actionFor(event) {
  const key = event.key.toLowerCase();
  if (event.altKey || (editor.busy && key !== "escape")) return null;
  if (event.ctrlKey || event.metaKey) {
    return { z: event.shiftKey ? actions.redo : actions.undo, y: actions.redo }[key];
  }
  // Enter presses the button that has the focus, and holding it must not accept images unseen.
  if (key === "enter" && (event.repeat || event.target.closest("button, summary"))) return null;
  if (event.key in ARROWS) return () => arrow(ARROWS[event.key], event.shiftKey);
  if (/^[1-9]$/.test(key) && key <= editor.classes.length) return () => editor.setLabel(key - 1);
  return keys[key];
}

// What the page shows.

function render() {
  const { state } = store;
  if (!editor) start(state);
  followRetraining(state);
  if (!image()) current = (state.images.find((item) => !isCorrected(item)) ?? state.images[0]).index;
  window.history.replaceState(null, "", `#${current}`);
  editor.show(image(), store.correction(image()) ?? image().model_boxes);
  renderHeader(state);
  renderQueue(state);
  renderImage(state);
  renderTools();
}

function followRetraining({ retraining, result, images, classes }) {
  clearTimeout(poll);
  if (retraining.running) {
    awaitingResult = true;
    poll = setTimeout(() => store.refresh(), POLL_MILLISECONDS);
  } else if (awaitingResult) {
    awaitingResult = false;
    if (retraining.error) return notify(`Retraining failed, and nothing was lost. ${retraining.error}`);
    if (!result) return notify("Retraining was interrupted. Your corrections are saved.");
    current = images.find((item) => !isCorrected(item))?.index ?? current;
    editor.cancel(); // The dialog would swallow the end of a drag.
    showResult(result, classes);
  }
}

function renderHeader({ images, retraining, result }) {
  const corrected = images.filter(isCorrected).length;
  byId("tally").textContent = `${corrected} of ${images.length} corrected`;
  const saved = byId("saved");
  saved.classList.toggle("failed", store.offline);
  if (store.offline) {
    saved.textContent = store.pending ? "Not saved. Is spdl review running? Trying again…" : "spdl review has stopped";
  } else {
    saved.textContent = store.pending ? "Saving…" : corrected ? "All changes saved" : "";
  }
  byId("retrain").disabled = retraining.running || !corrected;
  byId("retraining").hidden = !retraining.running;
  byId("retraining-step").textContent = retraining.step;
  byId("retraining-bar").value = retraining.fraction;
  byId("show-result").hidden = !result || retraining.running;
}

function renderQueue({ images, more }) {
  const queue = byId("queue");
  const order = images.map((item) => item.index).join();
  if (queue.dataset.order !== order) {
    queue.dataset.order = order;
    queue.replaceChildren(...images.map(queueEntry));
  }
  images.forEach((item, place) => {
    const button = queue.children[place].firstChild;
    button.setAttribute("aria-current", item.index === current);
    button.classList.toggle("corrected", isCorrected(item));
    button.lastChild.textContent = isCorrected(item) ? `${place + 1} ✓` : place + 1;
  });
  byId("more").hidden = !more;
}

function queueEntry({ index, name }) {
  const thumbnail = html("img", { loading: "lazy", alt: name, src: `/images/${index}?size=small` });
  const button = html("button", { title: name }, thumbnail, html("span"));
  onClick(button, () => open(index));
  return html("li", {}, button);
}

function renderImage({ classes }) {
  const { name, tags, reason, found, held_out: heldOut } = image();
  const correction = store.correction(image());
  byId("image-name").textContent = byId("image-name").title = name;
  const status = correction === null ? "Model-labelled" : correction.length ? "Corrected" : "Marked as empty";
  byId("image-status").textContent = correction && heldOut ? `${status}, held out` : status;
  byId("image-status").classList.toggle("corrected", correction !== null);
  const tagged = tags.length ? `Tags: ${tags.map((label) => classes[label].name).join(", ")}.` : "No tags.";
  const missing = "The image file cannot be found; start spdl review with --images DIR.";
  const remark = correction ? "" : reason; // It is about the model's boxes.
  byId("image-reason").textContent = byId("image-reason").title = `${tagged} ${found ? remark : missing}`;
}

function renderTools() {
  byId("previous").disabled = position() === 0;
  byId("next").disabled = position() === store.state.images.length - 1;
  byId("delete").disabled = editor.selected < 0;
  byId("reset").disabled = !isCorrected(image());
  byId("undo").disabled = !history.undo.length;
  byId("redo").disabled = !history.redo.length;
  byId("draw").setAttribute("aria-pressed", editor.drawing);
  [...byId("classes").children].forEach((button, label) => {
    const count = editor.boxes.filter((item) => item.label === label).length;
    button.setAttribute("aria-pressed", label === editor.label);
    button.querySelector("small").textContent = count ? `${count} ${count === 1 ? "box" : "boxes"}` : "";
  });
}

function onClick(button, action) {
  button.addEventListener("click", (event) => {
    // After a click with the mouse, Enter should accept the image, not press this button again.
    if (event.detail) byId("canvas").focus({ preventScroll: true });
    action();
  });
}

function start({ name, classes }) {
  document.title = `${name}: spdl review`;
  byId("run-name").textContent = name;
  current = Number.parseInt(location.hash.slice(1));
  editor = new Editor(byId("canvas"), classes, { onChange: change, onSelect: renderTools });
  classes.forEach(({ name, colour }, label) => {
    const swatch = html("i");
    swatch.style.background = colour;
    const button = html("button", { title: name }, swatch, html("span", {}, name), html("small"));
    if (label < 9) button.append(html("kbd", {}, String(label + 1)));
    onClick(button, () => editor.setLabel(label));
    byId("classes").append(button);
  });
  for (const [id, action] of Object.entries(actions)) onClick(byId(id), action);
  document.addEventListener("keydown", (event) => {
    const action = !byId("result").open && actionFor(event);
    if (!action) return;
    event.preventDefault();
    action(event.shiftKey ? -1 : 1);
  });
  window.addEventListener("focus", () => store.refresh());
  window.addEventListener("beforeunload", (event) => store.pending && event.preventDefault());
}

onClick(byId("dismiss"), () => notify(""));
store.refresh();
