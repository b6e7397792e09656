// What all views share: the run's state, and word of changes to it, from this window or another.

import { ask, request } from "./api.js";
import { notify } from "./notice.js";

const windows = new BroadcastChannel(location.pathname);
const listeners = { state: [], images: [], elsewhere: [] };
let asked = 0;
let changes = Promise.resolve();

export const session = {
  state: null, // What GET api/state answers.
  online: true,
};

/** The topics: a new "state", new boxes of some "images", and a change made "elsewhere". */
export const on = (topic, listener) => listeners[topic].push(listener);
export const tell = (topic) => listeners[topic].forEach((listener) => listener());

export const classOptions = () => session.state.classes.map(({ name }, label) => [label, name]);

export async function refreshState() {
  const call = ++asked;
  const answer = await request("GET", "state");
  if (call !== asked && session.state) return;
  session.online = answer.status === 200;
  if (session.online) session.state = answer;
  else if (answer.status || !session.state) notify(answer.error);
  if (session.state) tell("state");
}

export function announceChange() {
  windows.postMessage("changed");
  return refreshState();
}

/** Like `ask`, for a request that changes the run. Such requests arrive in the order of the calls. */
export function change(method, path, content = {}) {
  changes = changes.then(async () => {
    const answer = await ask(method, path, content);
    await announceChange();
    return answer;
  });
  return changes;
}

async function catchUp() {
  if (!session.state) return;
  await refreshState();
  if (session.online) tell("elsewhere");
}

windows.onmessage = catchUp;
window.addEventListener("focus", catchUp);
