// The page's top line: what is saved, and the retraining.

import { byId, counted, onClick } from "./dom.js";
import { outbox } from "./images.js";
import { dismiss, notify } from "./notice.js";
import { change, on, refreshState, session } from "./session.js";
import { refreshView, showView } from "./views.js";

const POLL_MILLISECONDS = { running: 600, offline: 2000 };
let poll = null;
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
  const isRunning = state === "running";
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
function tellNews({ retraining, model }) {
  const { state, message } = retraining;
  if (message && state !== last?.retraining.state) notify(message);
  else if (last?.retraining.state === "running" && state === "idle") {
    notify(retraining.news, { actions: { "See how it did": () => showView("models") } });
  }
  if (last && (model !== last.model || state !== last.retraining.state)) refreshView();
}

function tellLeftOut({ counts: { left_out: count }, first_left_out: name }) {
  if (count <= (last?.counts.left_out ?? 0)) return;
  const which = count === 1 ? `${name} is left out, since its file has` : `${counted(count, "image")}, such as ${name}, are left out, since their files have`;
  notify(`${which} changed or gone.`, { actions: { Show: () => showView("gallery", { state: "problem" }) } });
}

function render() {
  const { state, online } = session;
  document.title = `${state.name}: spdl review`;
  byId("run-name").textContent = state.name;
  byId("tags-open").textContent = state.counts.open_tags || "";
  byId("extents-open").textContent = state.counts.open_extents || "";
  renderSaving();
  renderRetraining(state.retraining);
  tellLeftOut(state);
  tellNews(state);
  last = state;
  clearTimeout(poll);
  const wait = POLL_MILLISECONDS[online ? state.retraining.state : "offline"];
  if (wait) poll = setTimeout(refreshState, wait);
}

onClick(byId("retrain"), async ({ detail }) => {
  if (detail > 1) return;
  dismiss();
  await outbox.emptied();
  const answer = await change("POST", "retraining");
  const { drafts } = session.state.counts;
  if (answer && drafts && session.state.retraining.state === "running") {
    notify(`${counted(drafts, "draft")} will not be learnt from. An image counts once it is marked as done.`, { passing: true });
  }
});
onClick(byId("cancel"), ({ detail }) => detail > 1 || change("DELETE", "retraining"));
on("state", render);
on("images", () => session.state && renderSaving());
window.addEventListener("beforeunload", (event) => outbox.pending && event.preventDefault());
