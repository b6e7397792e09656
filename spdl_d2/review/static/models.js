// The view "Models": how each did, which is current, and what can be downloaded.

import { download, latestOnly } from "./api.js";
import { button, byId, html, onClick } from "./dom.js";
import { change, session } from "./session.js";
import { figure } from "./shapes.js";

const EXAMPLE = [300, 190];
const get = latestOnly();
let shown = null; // The model that the person has picked; else the latest.

function modelEntry({ number, about, title }, isShown) {
  const pick = button(html("b", {}, `Model ${number}`), () => refresh((shown = number)), { "aria-pressed": isShown });
  pick.append(html("span", { class: "caption" }, about), html("span", { class: "caption" }, title));
  const makeCurrent = () => change("PUT", "current", { number }).then(() => refresh());
  const state = number === session.state.model ? html("span", { class: "badge done" }, "Current") : button("Make current", makeCurrent);
  return html("li", {}, pick, state);
}

function scoreTable({ columns, rows }) {
  const cell = (value) => html("td", {}, value?.toFixed(0) ?? "–");
  const gain = (from, to) => {
    if (from === null || to === null) return html("td", {}, "–");
    const points = Math.round(to) - Math.round(from);
    return html("td", { class: points > 0 ? "better" : points < 0 ? "worse" : "" }, points > 0 ? `+${points}` : String(points));
  };
  const earlier = columns.slice(0, -1);
  const headings = ["", "Objects", ...columns.map((x) => `Model ${x}`), ...earlier.map((x) => `Against ${x}`)];
  const lines = rows.map(({ name, objects, scores }) => {
    const gains = earlier.map((_, column) => gain(scores[column], scores.at(-1)));
    return html("tr", {}, html("td", {}, name), cell(objects), ...scores.map(cell), ...gains);
  });
  return html("table", {}, html("thead", {}, html("tr", {}, ...headings.map((x) => html("th", {}, x)))), html("tbody", {}, ...lines));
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
  byId("scores").replaceChildren(comparison.table ? scoreTable(comparison.table) : "");
  byId("examples").replaceChildren(...comparison.examples.flatMap(exampleFigures));
  byId("use-title").textContent = `Use model ${session.state.model}`;
}

onClick(byId("download-labels"), ({ target }) => {
  const format = byId("label-format").value;
  download(`labels.zip?format=${format}`, `labels-${format}.zip`, target);
});
onClick(byId("download-onnx"), ({ target }) => download("model.onnx", `model-${session.state.model}.onnx`, target));

export const models = {
  refresh,
  enter() {
    shown = null;
    return refresh();
  },
};
