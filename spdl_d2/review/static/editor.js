// The view "Correct": it joins the canvas, the queue, the history, the buttons and the keys.

import { Canvas } from "./canvas.js";
import { byId, onClick } from "./dom.js";
import { renderPanels } from "./editor_panels.js";
import { History } from "./history.js";
import { retrain } from "./header.js";
import { boxesOf, fetchImages, forget, hold, imageAt, workOn } from "./images.js";
import { notify } from "./notice.js";
import { rememberImage } from "./place.js";
import { Pointer } from "./pointer.js";
import { Proposals, useSam } from "./proposals.js";
import { Queue } from "./queue.js";
import { on, session } from "./session.js";
import { mergeBoxes, sameBoxes, withDraft } from "./work.js";

const LOOK_MILLISECONDS = 350; // An image that has been in sight for less cannot be accepted.
const ZOOM_STEP = 1.5;
const PAN_PIXELS = 80;
const REPEATING = ["previous", "next", "undo", "redo", "zoom-in", "zoom-out", "smaller", "larger"]; // On quick clicks.
const ARROWS = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] };

const canvas = new Canvas(byId("canvas"), { onEdit: edit, onView: render, onLoad: startLooking });
const proposals = new Proposals(canvas, render);
const pointer = new Pointer(canvas, proposals);
const queue = new Queue(open);
const history = new History((index, selected) => open(index).then(() => canvas.select(selected, false)));
let current = null; // The index of the image on show, or of the one that is on its way.
let first = null;
let seen = null; // The index of the image on show, once it has been in sight for long enough.
let queuedFor = null; // The model whose hardest images are in the queue.

const image = () => imageAt(canvas.image.index);
const isReady = () => canvas.image?.index === current;

async function open(index) {
  if (index !== current) {
    current = index;
    proposals.dismiss();
    hold(null);
    render();
    await fetchImages([index]);
    if (index !== current) return;
    if (!imageAt(index)) current = canvas.image?.index ?? null; // The server is gone.
  }
  if (current === null) return;
  hold(current);
  queue.strip.mark(current);
  rememberImage(current, queue.query);
  render();
}

function startLooking() {
  const { index } = canvas.image;
  seen = null;
  setTimeout(() => {
    if (canvas.image.index !== index) return;
    seen = index;
    proposals.prepare();
    render();
  }, LOOK_MILLISECONDS);
}

function step(offset) {
  if (queue.neighbour(offset) !== undefined) open(queue.neighbour(offset));
}

/** Another window may have changed the boxes since this edit began. */
function edit({ before, after, selected, run }) {
  if (!sameBoxes(before, after)) {
    const boxes = mergeBoxes(before, after, boxesOf(image()));
    history.record(image(), withDraft(workOn(image()), boxes), selected, run);
  }
  render();
}

async function accept() {
  if (seen !== current || proposals.isWaiting) return;
  if (proposals.shown.length) return proposals.keep();
  const accepted = current;
  history.record(image(), { correction: canvas.boxes, draft: null }, [canvas.selected, -1]);
  if (await queue.askAgain()) notify("The images that were asked for are done. Retrain to learn from them, or go on with the hardest images.", { actions: { "Retrain now": retrain } });
  else if (queue.neighbour(1) === undefined && !(await queue.lengthen())) notify("That was the last image of this list.", { passing: true });
  if (current === accepted) step(1);
}

function replaceWork(work, news) {
  const made = history.record(image(), work, [canvas.selected, -1]);
  notify(news, { actions: { Undo: () => history.revert(made) }, passing: true });
}

function reset() {
  const { draft, correction } = workOn(image());
  if (draft) replaceWork({ correction, draft: null }, `Your draft of ${image().name} was discarded.`);
  else if (correction) replaceWork({ correction: null, draft: null }, `Your correction of ${image().name} was withdrawn.`);
}

function arrow(direction, resize) {
  const { viewport } = canvas;
  if (canvas.selected >= 0) return editing(() => canvas.nudge(direction, resize))();
  viewport.move(direction.map((sign) => sign * PAN_PIXELS * viewport.unit));
  canvas.render();
}

/** Nothing changes boxes that are hidden: it shows them instead. */
function editing(action) {
  return (...values) => {
    if (!isReady() || image().problem) return;
    if (!canvas.hidden) return action(...values);
    canvas.set({ hidden: false });
    notify("The boxes were hidden, so nothing was changed. They are shown again.", { passing: true });
  };
}

const chooseClass = (label) => (canvas.relabels ? editing(() => canvas.relabel(label))() : canvas.set({ label, selected: -1 }));

// By the id of the button that does it.
const actions = {
  accept: editing((event) => event.repeat || accept()),
  previous: () => step(-1),
  next: () => step(1),
  draw: () => canvas.set({ drawing: !canvas.drawing }),
  hide: () => canvas.set({ hidden: !canvas.hidden }),
  delete: editing(() => canvas.deleteSelected()),
  empty: editing(() => canvas.commit([], -1)),
  reset: editing(reset),
  alike: editing(() => canvas.selected < 0 || proposals.alike()),
  smaller: () => proposals.step(-1),
  larger: () => proposals.step(1),
  "drop-proposal": () => pointer.cancel(),
  "use-sam": useSam,
  undo: editing(() => history.travel("undo", current)),
  redo: editing(() => history.travel("redo", current)),
  "zoom-in": () => canvas.zoomBy(ZOOM_STEP),
  "zoom-out": () => canvas.zoomBy(1 / ZOOM_STEP),
  "zoom-fit": () => canvas.zoomBy(0),
};

const keys = {
  enter: actions.accept,
  n: actions.next,
  p: actions.previous,
  d: actions.draw,
  h: actions.hide,
  l: actions.alike,
  q: actions.smaller,
  w: actions.larger,
  e: actions.empty,
  r: (event) => event.repeat || actions.reset(),
  f: actions["zoom-fit"],
  "+": actions["zoom-in"],
  "=": actions["zoom-in"],
  "-": actions["zoom-out"],
  delete: actions.delete,
  backspace: actions.delete,
  escape: () => pointer.cancel(),
  b: editing(() => canvas.addBox()),
  s: (event) => canvas.selectNext(event.shiftKey ? -1 : 1),
  c: (event) => {
    const [from, count] = [canvas.relabels ? canvas.boxes[canvas.selected].label : canvas.label, session.state.classes.length];
    chooseClass((from + (event.shiftKey ? -1 : 1) + count) % count);
  },
};

function actionFor(key, event) {
  if (!canvas.image || (canvas.dragging && key !== "escape")) return null;
  if (event.ctrlKey || event.metaKey) return { z: event.shiftKey ? actions.redo : actions.undo, y: actions.redo }[key];
  if (key in ARROWS) return () => arrow(ARROWS[key], event.shiftKey);
  if (/^[1-9]$/.test(key) && key <= session.state.classes.length) return () => chooseClass(key - 1);
  return keys[key];
}

function render() {
  if (byId("editor").hidden) return;
  byId("accept").disabled = true;
  const shown = imageAt(current);
  if (!shown) return;
  if (!isReady()) seen = null;
  canvas.show(shown, boxesOf(shown));
  canvas.proposed = proposals.shown;
  canvas.render();
  renderPanels(canvas, proposals, queue.asked[current], chooseClass);
  byId("accept").disabled = seen !== current || Boolean(shown.problem);
  byId("previous").disabled = queue.neighbour(-1) === undefined;
  byId("next").disabled = queue.neighbour(1) === undefined;
  byId("undo").disabled = !history.has("undo");
  byId("redo").disabled = !history.has("redo");
}

/** A new model has other hardest images. The open image stays open, with the boxes that it has. */
async function followModel() {
  if (queuedFor === session.state.model || queue.query !== null) return;
  queuedFor = session.state.model;
  await queue.load(null);
  if (current !== null) queue.strip.mark(current);
}

for (const [id, action] of Object.entries(actions)) onClick(byId(id), action, { repeats: REPEATING.includes(id) });
byId("box-class").addEventListener("change", ({ target }) => {
  editing(() => canvas.relabel(Number(target.value)))();
  target.blur();
});
on("images", render);
on("state", render);

export const editor = {
  actionFor,

  /** Says which image to open first, and from which list. */
  begin(index, query) {
    first = index;
    queue.query = query;
  },

  /** `query` is the gallery's, if the list should change to that. */
  async enter({ image: index = current ?? first, query = queue.query } = {}) {
    hold(null);
    forget();
    const before = current;
    const isListed = query === queue.query && queue.strip.indices.includes(index);
    if (!isListed || (query === null && queuedFor !== session.state.model)) {
      queuedFor = session.state.model;
      if (index !== null) open(index); // The hardest of many images take a while to choose.
      await queue.load(query, index);
      index = index === null ? (current ?? queue.firstUndone ?? 0) : current;
    } else await queue.askAgain(); // Another view may have renamed a class, or taken its tag.
    if (index === null) return;
    await fetchImages([index]);
    await open(current === before ? index : current); // The person may have moved on meanwhile.
  },

  leave: () => hold(null),

  refresh() {
    if (current === null) return this.enter(); // The server was gone when it tried before.
    forget();
    fetchImages([current]);
    queue.strip.refresh();
    followModel();
  },
};
