// The one line of news. It has a place of its own, so that it covers nothing and nothing moves.

import { button, byId, onClick } from "./dom.js";

const PASSING_MILLISECONDS = 8000;
let timer = null;

/** With a `text`, only if that is what it says. */
export function dismiss(text) {
  if (!text || byId("notice-text").textContent === text) byId("notice").hidden = true;
}

/** `actions` has a function for the text of each button. A `passing` notice goes away by itself. */
export function notify(text, { actions = {}, passing = false } = {}) {
  const buttons = Object.entries(actions).map(([title, action]) =>
    button(title, () => {
      dismiss();
      action();
    }),
  );
  byId("notice-text").textContent = text;
  byId("notice-actions").replaceChildren(...buttons);
  byId("notice").hidden = false;
  clearTimeout(timer);
  if (passing) timer = setTimeout(dismiss, PASSING_MILLISECONDS);
}

onClick(byId("dismiss"), () => dismiss());
