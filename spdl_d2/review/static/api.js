// Requests to the server. Paths are relative, since the page's own address holds the token.

import { notify } from "./notice.js";

const KEEPALIVE_BYTES = 30000; // Browsers finish only small requests once the page has closed.
export const UNREACHABLE = "The server does not answer. Is spdl review running?";

/** Resolves to {status, ...the JSON answer}. The status is 0 if no answer came. */
export async function request(method, path, content) {
  const isFile = content instanceof Blob;
  const body = isFile ? content : content && JSON.stringify(content);
  const headers = { "Content-Type": isFile ? "application/octet-stream" : "application/json" };
  try {
    const response = await fetch(`api/${path}`, { method, headers, body, keepalive: body?.length < KEEPALIVE_BYTES });
    return { ...(await response.json()), status: response.status };
  } catch {
    return { status: 0, error: UNREACHABLE };
  }
}

/** Resolves to the answer, or to null once the person has been told why there is none. */
export async function ask(method, path, content) {
  const answer = await request(method, path, content);
  if (answer.status === 200) return answer;
  notify(answer.error);
  return null;
}

/** A function that GETs a path, and resolves to null if it has been called again meanwhile. */
export function latestOnly() {
  let calls = 0;
  return async (path) => {
    const call = ++calls;
    const answer = await ask("GET", path);
    return call === calls ? answer : null;
  };
}

/** Saves a file that the server may take a while to make, or fail to. */
export async function download(path, name, pressed) {
  pressed.disabled = true;
  notify(`Preparing ${name}…`);
  try {
    const response = await fetch(`downloads/${path}`);
    if (!response.ok) return notify((await response.json()).error);
    const href = URL.createObjectURL(await response.blob());
    Object.assign(document.createElement("a"), { href, download: name }).click();
    URL.revokeObjectURL(href);
    notify(`${name} is ready.`, { passing: true });
  } catch {
    notify(UNREACHABLE);
  } finally {
    pressed.disabled = false;
  }
}
