// The notice at the foot of the window, which says what just happened and offers to undo it.

import { button, find } from "./dom.js";

// The changes that can still be undone, with the latest last.
const changes = [];

/** Show a sentence, with a button for each of the actions, which are given by their labels. */
export function tell(text, actions = {}) {
  const buttons = Object.entries(actions).map(([label, action]) => button(label, action));
  find("#notice p").textContent = text;
  find("#notice .row").replaceChildren(...buttons, button("Close", close, "quiet"));
  find("#notice").hidden = false;
}

/**
 * Tell of a change, and offer to undo it. `undo` may return a function that redoes the change.
 * `alternatives` are more actions to offer, by their labels.
 */
export function offerUndo(text, undo, alternatives = {}) {
  changes.push({ text, undo, alternatives });
  showLatest();
}

function close() {
  find("#notice").hidden = true;
}

function showLatest(before = "", actions = {}) {
  const latest = changes.at(-1);
  if (!latest) return Object.keys(actions).length ? tell(before, actions) : close();
  const text = before ? `${before} Before that: ${latest.text}` : latest.text;
  tell(text, { Undo: undoLatest, ...actions, ...latest.alternatives });
}

function undoLatest() {
  const redo = changes.pop().undo();
  showLatest("Undone.", redo ? { Redo: redo } : {});
  find("#notice button").focus();
}
