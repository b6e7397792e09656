// The view "Tags": the audit's suggestions, each accepted or rejected with one key.

import { button, byId, html, onClick } from "./dom.js";
import { download } from "./download.js";
import { change, latestOnly } from "./saving.js";
import { session } from "./session.js";
import { figure } from "./shapes.js";
import { showView } from "./views.js";

const PICTURE = [900, 500];
const LISTED = 100; // Of a long audit, only the rows around the current one are in the list.

const get = latestOnly();
let rows = [];
let position = null;

const className = ({ label }) => session.state.classes[label].name;

function proposal(row) {
  if (row.instead !== null) return `Change “${className(row)}” to “${className({ label: row.instead })}”`;
  return `${row.problem === "wrong" ? "Remove" : "Add"} “${className(row)}”`;
}

function entry(row, place) {
  const [state, text] = row.accepted === null ? ["", ""] : row.accepted ? ["done", "Accepted"] : ["model", "Rejected"];
  const element = button(html("b", {}, proposal(row)), () => go(place), { "aria-current": place === position });
  element.append(html("span", { class: `badge ${state}` }, text), html("span", { class: "caption" }, row.name));
  return element;
}

function render() {
  const row = rows[position];
  byId("tag-question").hidden = !row;
  byId("tags-none").hidden = Boolean(row);
  byId("tags-count").textContent = row ? `${rows.filter((x) => x.accepted !== null).length} of ${rows.length} decided` : "";
  const first = Math.max(0, position - LISTED / 2);
  byId("tag-list").replaceChildren(...rows.slice(first, first + LISTED).map((x, offset) => entry(x, first + offset)));
  if (!row) return;
  byId("tag-list").children[position - first].scrollIntoView({ block: "nearest" });
  const tags = row.tags.map((label) => className({ label })).join(", ") || "none";
  byId("tag-title").textContent = `${proposal(row)}?`;
  byId("tag-about").textContent = `${row.name}. Its ${row.model_labelled ? "model-labelled " : ""}tags: ${tags}. This one looks ${row.problem}.`;
  byId("tag-picture").replaceChildren(figure(row, row.boxes, PICTURE));
  byId("tag-accept").setAttribute("aria-pressed", row.accepted === true);
  byId("tag-reject").setAttribute("aria-pressed", row.accepted === false);
  byId("tag-withdraw").disabled = row.accepted === null;
}

function go(place) {
  if (rows[place]) position = place;
  render();
}

async function refresh() {
  const answer = await get("tags");
  if (!answer) return;
  rows = answer.rows;
  if (!rows[position]) position = Math.max(0, rows.findIndex((row) => row.accepted === null));
  render();
}

async function decide(accepted, event) {
  const row = rows[position];
  if (!row || event.repeat) return; // The next suggestion has not been seen.
  row.accepted = accepted;
  go(accepted === null ? position : position + 1);
  if (!(await change("POST", "tags", { index: row.index, label: row.label, problem: row.problem, accepted }))) refresh();
}

const keys = {
  y: (event) => decide(true, event),
  n: (event) => decide(false, event),
  u: (event) => decide(null, event),
  arrowup: () => go(position - 1),
  arrowdown: () => go(position + 1),
};

onClick(byId("tag-accept"), keys.y);
onClick(byId("tag-reject"), keys.n);
onClick(byId("tag-withdraw"), keys.u);
onClick(byId("tag-open"), () => showView("editor", { image: rows[position].index }));
onClick(byId("tags-download"), ({ target }) => download("tags.csv", "tags.csv", target));

export const tagAudit = { refresh, actionFor: (key, event) => !event.ctrlKey && !event.metaKey && keys[key] };
