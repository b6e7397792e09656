// Showing one view at a time, and handing it the keys.
// A view may have `enter(options)`, `leave()`, `refresh()` and `actionFor(key, event)`.

import { byId } from "./dom.js";
import { rememberView } from "./place.js";

const views = new Map(); // By the id of its <section>.
let active = null;

export const addView = (id, view) => views.set(id, view);

export function refreshView() {
  views.get(active)?.refresh?.();
}

export function showView(id, options) {
  if (!views.has(id)) return showView("editor", options);
  views.get(active)?.leave?.();
  active = id;
  for (const other of views.keys()) byId(other).hidden = other !== id;
  for (const tab of byId("tabs").children) tab.setAttribute("aria-current", tab.hash === `#${id}`);
  document.activeElement.blur();
  rememberView(id);
  const view = views.get(id);
  return view.enter ? view.enter(options) : view.refresh();
}

// Both of these switch the view at once. "hashchange" comes later, when a key may have changed work
// in the view before, or that view may have written its own address back.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || !active || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  showView(link.hash.slice(1));
});

window.addEventListener("popstate", () => {
  const [id, index] = location.hash.slice(1).split("/");
  if (active) showView(id, /^\d+$/.test(index) ? { image: Number(index) } : undefined);
});

document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  // A closed menu would take a letter or an arrow as a choice. One that changes work must not.
  if (event.target.matches("select.acts") && !["tab", "shift", "enter", " "].includes(key)) {
    event.preventDefault();
    document.activeElement.blur();
  }
  const isTyping = document.activeElement.closest("input, select");
  const presses = (key === "enter" || key === " ") && event.target.closest("button, summary, a");
  const action = !isTyping && !presses && !event.altKey && views.get(active)?.actionFor?.(key, event);
  if (!action) return;
  event.preventDefault();
  action(event);
});
