// A person's work on one image: {correction, draft}, each a list of {box, label} or null.
// The correction is what they last marked as done. The draft is what they have edited since.

const keyOf = ({ box, label }) => `${box} ${label}`;

export const sameBoxes = (a, b) => (a && b ? a.map(keyOf).join() === b.map(keyOf).join() : a === b);

export const sameWork = (a, b) => sameBoxes(a.correction, b.correction) && sameBoxes(a.draft, b.draft);

export const shownBoxes = (work, modelBoxes) => work.draft ?? work.correction ?? modelBoxes;

export const withDraft = ({ correction }, boxes) => ({ correction, draft: sameBoxes(boxes, correction) ? null : boxes });

/** `theirs`, with the boxes that went from `base` to `mine` taken out or added. */
export function mergeBoxes(base, mine, theirs) {
  if (sameBoxes(base, theirs)) return mine;
  const [inBase, inMine, inTheirs] = [base, mine, theirs].map((boxes) => new Set(boxes.map(keyOf)));
  const kept = theirs.filter((item) => inMine.has(keyOf(item)) || !inBase.has(keyOf(item)));
  return [...kept, ...mine.filter((item) => !inBase.has(keyOf(item)) && !inTheirs.has(keyOf(item)))];
}

/** The work `now`, without the earlier change from `from` to `to`, and with all changes since. */
export function withoutChange({ from, to }, now, modelBoxes) {
  if (sameWork(to, now)) return from;
  const { correction } = sameBoxes(to.correction, now.correction) ? from : now;
  return withDraft({ correction }, mergeBoxes(...[to, now, from].map((work) => shownBoxes(work, modelBoxes))));
}

/** Both windows' changes, as a draft: nobody has seen them together, so nobody can have accepted them. */
export function mergeWork(base, mine, theirs, modelBoxes) {
  return withDraft(theirs, mergeBoxes(...[base, mine, theirs].map((work) => shownBoxes(work, modelBoxes))));
}
