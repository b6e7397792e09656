// The dialog that says how a retraining went.

import { boxShapes, byId, html, svg } from "./drawing.js";

const FIGURE_PIXELS = [320, 230];
const MEASURES = { mAP: "mAP at IoU 0.5", AP75: "mAP at IoU 0.75", precision: "Precision, %", recall: "Recall, %" };

function figure({ index, name, width, height }, boxes, caption, classes) {
  const unit = Math.max(width / FIGURE_PIXELS[0], height / FIGURE_PIXELS[1]);
  const drawing = svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}` },
    svg("image", { href: `/images/${index}?size=medium`, width, height, preserveAspectRatio: "none" }),
    ...boxes.flatMap((item) => boxShapes(item, classes, unit)),
  );
  return html("figure", {}, drawing, html("figcaption", {}, html("b", {}, caption), ` ${name}`));
}

export function showResult(result, classes) {
  byId("result-title").textContent = result.title;
  byId("result-title").className = result.verdict;
  byId("result-summary").textContent = result.summary;
  byId("result-folder").textContent = result.folder;
  byId("result-earlier").textContent = result.earlier_folder;

  const table = byId("result-scores");
  table.hidden = !result.scores;
  const rows = Object.entries(result.scores ? MEASURES : {}).map(([key, title]) => {
    const values = [result.scores.earlier[key], result.scores.new[key]];
    const cells = values.map((value) => html("td", {}, value?.toFixed(1) ?? "no boxes"));
    return html("tr", {}, html("td", {}, title), ...cells);
  });
  table.tBodies[0].replaceChildren(...rows);

  const figures = result.examples.flatMap((example) => [
    figure(example, example.earlier, "Earlier model", classes),
    figure(example, example.new, "New model", classes),
    example.correction ? figure(example, example.correction, "Your boxes, held out", classes) : html("div"),
  ]);
  byId("result-examples").replaceChildren(...figures);
  if (!byId("result").open) byId("result").showModal();
}
