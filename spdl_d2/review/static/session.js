// What all views share: the run's state, and word of changes to it, from this window or another.

import { request, UNREACHABLE } from "./api.js";
import { dismiss, notify } from "./notice.js";

// The state is asked for all the time, since a terminal may change the run, or the server stop.
const POLL_MILLISECONDS = { retraining: 600, otherwise: 2000 };

const windows = new BroadcastChannel(location.pathname);
const listeners = { state: [], images: [], saving: [], elsewhere: [] };
let poll = null;
let asked = Promise.resolve();

export const session = {
  state: null, // What GET api/state answers.
  online: true,
};

/** The topics: a new "state", new boxes of some "images", the outbox's "saving", and a change made "elsewhere". */
export const on = (topic, listener) => listeners[topic].push(listener);
export const tell = (topic) => listeners[topic].forEach((listener) => listener());

export const classOptions = () => session.state.classes.map(({ name }, label) => [label, name]);

async function fetchState() {
  clearTimeout(poll);
  const [before, wasOnline] = [JSON.stringify(session), session.online];
  const answer = await request("GET", "state");
  session.online = answer.status === 200;
  if (session.online) session.state = answer;
  else if (wasOnline && (answer.status || !session.state)) notify(answer.error);
  if (!session.state) return;
  poll = setTimeout(refreshState, POLL_MILLISECONDS[answer.retraining?.state === "running" ? "retraining" : "otherwise"]);
  if (session.online) dismiss(UNREACHABLE);
  if (JSON.stringify(session) !== before) tell("state");
  if (session.online && !wasOnline) tell("elsewhere");
}

/** Resolves once the state is one from after this call. */
export const refreshState = () => (asked = asked.then(fetchState, fetchState));

export function announceChange() {
  windows.postMessage("changed");
  return refreshState();
}

async function catchUp() {
  if (!session.state) return;
  await refreshState();
  if (session.online) tell("elsewhere");
}

windows.onmessage = catchUp;
window.addEventListener("focus", catchUp);
