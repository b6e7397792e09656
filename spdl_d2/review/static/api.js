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
