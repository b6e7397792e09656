// Saving a file that the server may take a while to make, or fail to.

import { UNREACHABLE } from "./api.js";
import { notify } from "./notice.js";
import { outbox } from "./saving.js";

export async function download(path, name, pressed) {
  pressed.disabled = true;
  notify(`Preparing ${name}…`);
  try {
    await outbox.emptied();
    const response = await fetch(`downloads/${path}`);
    if (!response.ok) return notify((await response.json()).error);
    const href = URL.createObjectURL(await response.blob());
    Object.assign(document.createElement("a"), { href, download: name }).click();
    URL.revokeObjectURL(href);
    const note = decodeURIComponent(response.headers.get("Spdl-Note") ?? "");
    notify(`${name} is ready. ${note}`, { passing: !note });
  } catch {
    notify(UNREACHABLE);
  } finally {
    pressed.disabled = false;
  }
}
