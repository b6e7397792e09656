// The view "Models": how each did, which is current, and what can be downloaded.

import { button, byId, html, onClick } from "./dom.js";
import { download } from "./download.js";
import { trainSmall } from "./header.js";
import { change, latestOnly } from "./saving.js";
import { session } from "./session.js";
import { figure } from "./shapes.js";

const EXAMPLE = [300, 190];
const get = latestOnly();
let shown = null; // The model that the person has picked; else the latest.
let hasSmall = false; // Whether the current model has a small detector.

function modelEntry({ number, about, title }, isShown) {
  const pick = button(html("b", {}, `Model ${number}`), () => refresh((shown = number)), { "aria-pressed": isShown });
  pick.append(html("span", { class: "caption" }, about), html("span", { class: "caption" }, title));
  const makeCurrent = () => change("PUT", "current", { number }).then(() => refresh());
  const state = number === session.state.model ? html("span", { class: "badge done" }, "Current") : button("Make current", makeCurrent);
  return html("li", {}, pick, state);
}

function scoreTable({ title, columns, rows }) {
  const cell = (value) => html("td", {}, value.toFixed(0));
  const headings = ["", "Objects", ...columns.map((x) => `Model ${x}`), ...columns.slice(0, -1).map((x) => `Against ${x}`)];
  const lines = rows.map(({ name, objects, scores, gains }) =>
    html("tr", {}, html("td", {}, name), cell(objects), ...scores.map(cell), ...gains.map(({ text, tone }) => html("td", { class: tone }, text))),
  );
  const head = html("thead", {}, html("tr", {}, ...headings.map((x) => html("th", {}, x))));
  return html("table", {}, html("caption", {}, title), head, html("tbody", {}, ...lines));
}

function exampleFigures(example) {
  return example.panels.map(({ title, boxes }) =>
    html("figure", {}, figure(example, boxes, EXAMPLE), html("figcaption", { class: "caption" }, html("b", {}, title), ` ${example.name}`)),
  );
}

async function refresh() {
  const answer = await get(shown === null ? "models" : `models?number=${shown}`);
  if (!answer) return;
  const { models, comparison } = answer;
  byId("model-list").replaceChildren(...models.toReversed().map((x) => modelEntry(x, x.number === comparison.number)));
  byId("verdict").textContent = `Model ${comparison.number}: ${comparison.title}`;
  byId("verdict").className = comparison.verdict;
  byId("verdict-summary").textContent = comparison.summary;
  byId("scores").replaceChildren(...comparison.tables.map(scoreTable));
  byId("examples").replaceChildren(...comparison.examples.flatMap(exampleFigures));
  byId("use-title").textContent = `Use model ${session.state.model}`;
  hasSmall = answer.has_small;
  byId("small").textContent = hasSmall ? "Download the small detector" : "Train a small detector";
}

onClick(byId("download-labels"), ({ target }) => {
  const format = byId("label-format").value;
  download(`labels.zip?format=${format}`, `labels-${format}.zip`, target);
});
onClick(byId("download-onnx"), ({ target }) => download("model.onnx", `model-${session.state.model}.onnx`, target));
onClick(byId("small"), ({ target }) => (hasSmall ? download("model.onnx?small", `model-${session.state.model}-small.onnx`, target) : trainSmall()));

export const models = {
  refresh,
  enter() {
    shown = null;
    return refresh();
  },
};
