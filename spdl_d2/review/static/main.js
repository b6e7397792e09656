// The page's start. Each view is a module, and a <section> of index.html with the same id.

import { classes } from "./classes.js";
import { cropGrid } from "./crops.js";
import { editor } from "./editor.js";
import { gallery } from "./gallery.js";
import "./header.js";
import { models } from "./models.js";
import "./photo.js";
import { startingPlace } from "./place.js";
import { on, refreshState, session } from "./session.js";
import { tagAudit } from "./tags.js";
import { addView, refreshView, showView } from "./views.js";

await refreshState();
if (session.state) {
  const views = { editor, gallery, crops: cropGrid, tags: tagAudit, classes, models };
  for (const [id, view] of Object.entries(views)) addView(id, view);
  on("elsewhere", refreshView);
  const { view, image, query } = startingPlace();
  editor.begin(image, query);
  showView(view);
}
