// The view "Classes": adding, renaming and removing them, and choosing between the part and the whole.

import { button, byId, counted, html, swatch } from "./dom.js";
import { notify } from "./notice.js";
import { change, latestOnly } from "./saving.js";
import { session } from "./session.js";
import { crop } from "./shapes.js";

const LEVELS = { part: "The part", whole: "The whole" };
const get = latestOnly();

function askToRemove(name) {
  const remove = () => change("DELETE", "classes", { name });
  notify(`Remove “${name}” and all of its boxes? That cannot be undone.`, { actions: { "Remove it": remove } });
}

function classRow({ images, boxes }, label, isLearnt) {
  const { name, colour } = session.state.classes[label];
  const field = html("input", { value: name, "aria-label": `The name of ${name}`, required: "" });
  field.addEventListener("keydown", ({ key }) => {
    if (key !== "Escape") return;
    field.value = name;
    field.blur();
  });
  field.addEventListener("change", async () => {
    if (field.value === name) return;
    if (await change("PUT", `classes/${label}`, { name: field.value })) {
      notify(`“${name}” is now called “${session.state.classes[label].name}”.`, { passing: true });
    }
    field.blur();
    refresh();
  });
  const cells = [counted(images, "image"), counted(boxes, "box", "boxes")].map((text) => html("td", {}, text));
  const remove = button("Remove", () => askToRemove(name), { "aria-label": `Remove ${name}` });
  if (isLearnt) Object.assign(remove, { disabled: true, title: "A model has learnt it, so only a new run can be without it." });
  return html("tr", {}, html("td", {}, swatch(colour), field), ...cells, html("td", {}, remove));
}

function extentCard({ label, level, chosen, reason, examples }) {
  const options = Object.entries(LEVELS).map(([option, title]) => {
    const choose = async () => {
      await change("PUT", `extents/${label}`, { level: chosen === option ? null : option });
      refresh();
    };
    const note = option === chosen ? "your choice" : option === level ? "as the model has it" : "";
    const element = button(html("span", {}, html("b", {}, title), ` ${note}`), choose, { "aria-pressed": option === chosen });
    element.append(html("div", {}, ...examples.map((example) => crop(example, { box: example[option], label }, example.whole))));
    return element;
  });
  const question = html("h2", {}, `What should a box of “${session.state.classes[label].name}” take in?`);
  return html("div", { class: "extent" }, question, html("p", {}, reason, " The next retraining follows your choice."), ...options);
}

async function refresh() {
  const answer = await get("classes");
  if (!answer || answer.classes.length !== session.state.classes.length) return;
  const rows = answer.classes.map((counts, label) => classRow(counts, label, label < answer.learnt));
  if (!document.activeElement.matches("#class-rows input")) byId("class-rows").replaceChildren(...rows);
  byId("extents").replaceChildren(...answer.extents.map(extentCard));
}

byId("add-class").addEventListener("submit", async (event) => {
  event.preventDefault();
  const { name } = event.target.elements;
  if (!(await change("POST", "classes", { name: name.value }))) return;
  const advice = session.state.counts.done ? " Images that are done count as having none, so check those." : "";
  notify(`“${name.value.trim()}” was added. Box it in a few images, and retrain.${advice}`);
  name.value = "";
  refresh();
});

export const classes = { refresh };
