// The page's top line: what is saved, and the retraining.

import { ask } from "./api.js";
import { byId, counted, onClick } from "./dom.js";
import { dismiss, notify } from "./notice.js";
import { outbox } from "./saving.js";
import { announceChange, on, session } from "./session.js";
import { refreshView, showView } from "./views.js";

let last = null; // The state that was rendered before.

function timeLeft(seconds) {
  if (seconds === null) return "";
  return seconds < 90 ? `, about ${Math.max(5, 5 * Math.round(seconds / 5))} s left` : `, about ${Math.round(seconds / 60)} min left`;
}

function renderSaving() {
  const { done, drafts } = session.state.counts;
  byId("tally").textContent = `${done.toLocaleString("en")} done${drafts ? `, ${counted(drafts, "draft")}` : ""}`;
  const failed = outbox.pending ? Boolean(outbox.failure) : !session.online;
  byId("saved").classList.toggle("worse", failed);
  if (failed) byId("saved").textContent = outbox.pending ? "Not saved. Is spdl review running? Trying again…" : "spdl review has stopped";
  else byId("saved").textContent = outbox.pending ? "Saving…" : "All saved";
}

function renderRetraining({ state, step, fraction, seconds_left: seconds, message }) {
  const isRunning = state === "running" || state === "elsewhere";
  byId("cancel").hidden = byId("retraining-bar").hidden = state === "elsewhere";
  byId("retraining").hidden = !isRunning || !session.online;
  byId("retraining-step").textContent = `${step}${timeLeft(seconds)}`;
  byId("retraining-bar").value = fraction;
  byId("retrain").hidden = isRunning;
  byId("retrain").textContent = state === "unfinished" ? "Continue retraining" : "Retrain";
  byId("retraining-trouble").hidden = state !== "failed";
  byId("model-trouble").hidden = !message;
  byId("model-trouble").textContent = message;
}

/** News never takes the person away from what they are doing. */
function tellNews({ retraining, model, latest }) {
  const { state, message } = retraining;
  const tellOfModel = (text) => notify(text, { actions: { "See how it did": () => showView("models") } });
  const hasEnded = state !== "running" && last?.retraining.state === "running";
  if (hasEnded && retraining.small) notify(retraining.news, { actions: { "Go to Models": () => showView("models") } });
  else if (message && state !== last?.retraining.state) notify(message);
  else if (state === "idle" && hasEnded) tellOfModel(retraining.news);
  else if (state === "idle" && latest > last?.latest) tellOfModel(`Model ${latest} is ready.`);
  if (last && (model !== last.model || state !== last.retraining.state || retraining.judging !== last.retraining.judging)) refreshView();
}

function tellLeftOut({ counts: { left_out: count }, first_left_out: name }) {
  if (count <= (last?.counts.left_out ?? 0)) return;
  const which = count === 1 ? `${name} is left out, since its file has` : `${counted(count, "image")}, such as ${name}, are left out, since their files have`;
  notify(`${which} changed or gone.`, { actions: { Show: () => showView("gallery", { state: "problem" }) } });
}

function render() {
  const { state } = session;
  // After a class was removed, later ones have moved up, so all that the page holds of boxes is out of date.
  if (state.classes.length < last?.classes.length) return location.reload();
  document.title = `${state.name}: spdl review`;
  byId("run-name").textContent = state.name;
  byId("tags-open").textContent = state.counts.open_tags || "";
  byId("extents-open").textContent = state.counts.open_extents || "";
  renderSaving();
  renderRetraining(state.retraining);
  tellLeftOut(state);
  tellNews(state);
  last = state;
}

/** Starting and stopping are not work to be saved, so they are tried only once. */
async function control(method, small = false) {
  const answer = await ask(method, "retraining", { small });
  await announceChange();
  return answer;
}

export async function retrain() {
  dismiss();
  await outbox.emptied();
  if (!(await control("POST"))) return;
  const { counts, retraining } = session.state;
  // With nothing to learn, it has ended before the page ever saw it run.
  if (retraining.state !== "running") notify(retraining.message || retraining.news || retraining.step);
  else if (counts.drafts) notify(`${counted(counts.drafts, "draft")} will not be learnt from. An image counts once it is marked as done.`, { passing: true });
}

export async function trainSmall() {
  dismiss();
  if (!(await control("POST", true)) || session.state.retraining.state === "running") return;
  notify(session.state.retraining.news);
  refreshView();
}

onClick(byId("retrain"), retrain);
onClick(byId("cancel"), () => control("DELETE"));
on("state", render);
on("saving", () => session.state && renderSaving());
window.addEventListener("beforeunload", (event) => outbox.pending && event.preventDefault());
