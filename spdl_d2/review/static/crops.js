// The view "Crops": one class's boxes, the least sure first, to be judged many at a time.

import { byId, counted, html, onClick, setOptions } from "./dom.js";
import { notify } from "./notice.js";
import { change, latestOnly } from "./saving.js";
import { classOptions, session } from "./session.js";
import { crop } from "./shapes.js";
import { showView } from "./views.js";

const PAGE = 40;

const form = byId("crop-filters");
const get = latestOnly();
const keyOf = ({ index, box, label }) => `${index} ${box} ${label}`;
const classNow = ({ label, verdict }) => verdict?.to ?? label;
let [crops, offset, total] = [[], 0, 0];
let chosen = new Set(); // Of keys.
let anchor = 0; // Where a range that is chosen with Shift begins.
let undo = null;

function verdictOf({ label, verdict }) {
  if (!verdict) return null;
  if (verdict.to === null) return "Rejected";
  return verdict.to === label ? "Confirmed" : `Now ${session.state.classes[verdict.to].name}`;
}

function tile(item, position) {
  const caption = html("span", { class: "caption" }, html("b", {}, verdictOf(item) ?? item.score.toFixed(2)), ` ${item.name}`);
  const element = html("button", { class: "crop", title: `${item.name}: double-click to open` }, crop(item, { box: item.box, label: classNow(item) }), caption);
  return onClick(element, ({ shiftKey, detail }) => {
    if (detail === 2) showView("editor", { image: item.index });
    if (shiftKey) crops.slice(Math.min(anchor, position), Math.max(anchor, position) + 1).forEach((x) => chosen.add(keyOf(x)));
    else if (!chosen.delete(keyOf(item))) chosen.add(keyOf(item));
    anchor = position;
    renderChoice();
  }, { repeats: true });
}

function renderChoice() {
  crops.forEach((item, position) => byId("crop-grid").children[position].setAttribute("aria-pressed", chosen.has(keyOf(item))));
  byId("crops-chosen").textContent = chosen.size ? `${chosen.size} selected` : "Click crops to select them";
  for (const id of ["crops-reject", "crops-confirm", "crops-relabel", "crops-withdraw"]) byId(id).disabled = !chosen.size;
}

async function refresh() {
  setOptions(form.elements.label, classOptions());
  setOptions(byId("crops-relabel"), [["", "Change class to…"], ...classOptions()]);
  const answer = await get(`crops?${new URLSearchParams(new FormData(form))}&offset=${offset}&limit=${PAGE}`);
  if (!answer) return;
  total = answer.total;
  if (offset && offset >= total) return turn(-1);
  if (JSON.stringify(crops) !== JSON.stringify(answer.crops) || !total) {
    crops = answer.crops;
    byId("crop-grid").replaceChildren(...(total ? crops.map(tile) : [html("p", { class: "nothing" }, "No such boxes.")]));
  }
  chosen = new Set(crops.map(keyOf).filter((key) => chosen.has(key)));
  byId("crops-count").textContent = total ? `${offset + 1}–${offset + crops.length} of ${total.toLocaleString("en")}` : "";
  byId("crops-previous").disabled = !offset;
  byId("crops-next").disabled = offset + PAGE >= total;
  byId("crops-withdraw").hidden = !form.elements.judged.value;
  renderChoice();
}

function turn(pages) {
  offset = Math.max(0, offset + pages * PAGE);
  byId("crop-grid").scrollTop = 0;
  return refresh();
}

async function send(boxes) {
  const answer = await change("POST", "verdicts", { boxes: boxes.map(({ index, box, label, verdict }) => ({ index, box, label, verdict })) });
  await refresh();
  return answer;
}

/** `verdictFor(item)` gives {to: its class, or null for none}, or null to withdraw what was said. */
async function judge(verdictFor, deed) {
  const before = crops.filter((item) => chosen.has(keyOf(item)));
  if (!before.length) return;
  chosen.clear();
  if (!(await send(before.map((item) => ({ ...item, verdict: verdictFor(item) }))))) return;
  undo = () => {
    undo = null;
    send(before);
  };
  notify(`${counted(before.length, "box", "boxes")} ${deed}.`, { actions: { Undo: undo }, passing: true });
}

function choose(items) {
  chosen = new Set(items.map(keyOf));
  renderChoice();
}

const relabel = (to) => judge(() => ({ to }), `changed to ${session.state.classes[to].name}`);
const actions = {
  "crops-all": () => choose(chosen.size === crops.length ? [] : crops),
  "crops-reject": () => judge(() => ({ to: null }), "rejected"),
  "crops-confirm": () => judge((item) => ({ to: classNow(item) }), "confirmed"),
  "crops-withdraw": () => judge(() => null, "left to the model again"),
  "crops-previous": () => turn(-1),
  "crops-next": () => turn(1),
};
const keys = {
  a: actions["crops-all"],
  delete: actions["crops-reject"],
  backspace: actions["crops-reject"],
  enter: actions["crops-confirm"],
  p: actions["crops-previous"],
  n: actions["crops-next"],
  escape: () => choose([]),
};

function actionFor(key, event) {
  if (event.ctrlKey || event.metaKey) return key === "z" ? undo : null;
  return /^[1-9]$/.test(key) && key <= session.state.classes.length ? () => relabel(key - 1) : keys[key];
}

for (const [id, action] of Object.entries(actions)) onClick(byId(id), action, { repeats: id === "crops-previous" || id === "crops-next" });
byId("crops-relabel").addEventListener("change", ({ target }) => {
  if (target.value) relabel(Number(target.value));
  target.value = "";
  target.blur();
});
form.addEventListener("change", ({ target }) => {
  target.blur();
  turn(-Infinity);
});

export const cropGrid = { refresh, actionFor };
