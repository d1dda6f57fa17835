// The boxes: showing the draft in them, and putting each edit into the draft.

import { copyOf, counted, find, onSingleClick, peek } from "./dom.js";
import { draft, exampleChat, newChat, newMessage } from "./draft.js";
import { offerUndo } from "./notice.js";

// The ids of the controls whose value is the draft's, or its chat's, under the same name.
const OF_DRAFT = ["text", "reply"];
const OF_CHAT = ["tools", "keywords", "thinking", "effort", "ending"];

/** Tell the page that the draft has changed. Typing is marked, so that requests can wait for a pause. */
export function changed({ isTyping = false } = {}) {
  showState();
  document.dispatchEvent(new CustomEvent("draftchange", { detail: { isTyping } }));
}

/** Fill the boxes, and start to follow the user's edits. */
export function startEditor() {
  for (const id of OF_DRAFT) bind(find(`#${id}`), (value) => (draft[id] = value));
  for (const id of OF_CHAT) bind(find(`#${id}`), (value) => (draft.chat[id] = value));
  bind(find("#modes"), (value) => (draft.mode = value));
  bind(find("#compare"), (value) => (draft.compare = value));
  find("#with-ids").addEventListener("input", ({ target }) => {
    draft.withIds = target.checked;
    changed();
  });
  find("#add").addEventListener("click", addMessage);
  onSingleClick(find("#example"), () => replaceDraft("The example replaced the chat.", { chat: exampleChat() }));
  onSingleClick(find("#clear"), () => replaceDraft("The chat was cleared.", { chat: newChat(newMessage("user")) }));
  showDraft();
}

/** Set some parts of the draft, and show them. */
export function setDraft(parts) {
  Object.assign(draft, parts);
  showDraft();
  changed();
}

/** Set some parts of the draft, and offer to undo that. A redo keeps whatever was typed in between. */
export function replaceDraft(text, parts, alternatives) {
  const partsNow = () => Object.fromEntries(Object.keys(parts).map((key) => [key, draft[key]]));
  const before = partsNow();
  const undo = () => {
    const after = partsNow();
    setDraft(before);
    return () => replaceDraft(text, after, alternatives);
  };
  setDraft(parts);
  offerUndo(text, undo, alternatives);
}

/** Mark the boxes that the server found mistakes in, open their sections, and unmark the others. */
export function markMistakes(mistakes) {
  const problems = new Map(mistakes.map((mistake) => [boxOf(mistake), mistake.problem]));
  for (const box of document.querySelectorAll("#tools, #keywords, .fields")) {
    const problem = problems.get(box) ?? "";
    if (problem && box.ariaInvalid !== "true") box.closest("details").open = true;
    box.ariaInvalid = problem ? "true" : null;
    box.setAttribute("aria-describedby", box.nextElementSibling.id);
    box.nextElementSibling.textContent = problem;
  }
}

/** Return the box that a mistake is in. */
export function boxOf({ box, message }) {
  return box === "fields" ? find(".fields", find("#messages").children[message]) : find(`#${box}`);
}

/** Open a box's section, and put the cursor in the box. */
export function goTo(box) {
  box.closest("details").open = true;
  box.focus();
  box.parentElement.scrollIntoView({ block: "center" });
}

function bind(control, store) {
  // A browser's spelling checker may send what is typed to its maker.
  control.spellcheck = false;
  // After Back, the draft fills the boxes. The browser must not fill them with values of its own.
  control.setAttribute("autocomplete", "off");
  control.addEventListener("input", ({ target }) => {
    store(target.type === "checkbox" ? target.checked : target.value);
    changed({ isTyping: target.tagName === "TEXTAREA" });
  });
}

function showDraft() {
  for (const id of OF_DRAFT) find(`#${id}`).value = draft[id];
  for (const id of OF_CHAT) find(`#${id}`).value = draft.chat[id];
  for (const radio of find("#modes").elements) radio.checked = radio.value === draft.mode;
  find("#compare").checked = draft.compare;
  find("#with-ids").checked = draft.withIds;
  find("#messages").replaceChildren(...draft.chat.messages.map(drawMessage));
  numberMessages();
  showState();
}

/** Show what follows from the draft: the mode's sections, and what the tools and keywords hold. */
function showState() {
  find("#text-section").hidden = draft.mode !== "text";
  find("#reply-section").hidden = draft.mode !== "reply";
  find("#chat-section").hidden = draft.mode === "text";
  document.body.classList.toggle("with-ids", draft.withIds);
  find("#tools-held").textContent = summaryOf(draft.chat.tools);
  find("#keywords-held").textContent = summaryOf(draft.chat.keywords);
}

/** Number the messages. Typing does not call this, since a long chat would be laid out again. */
function numberMessages() {
  [...find("#messages").children].forEach((item, index) => {
    const name = `message ${index + 1}`;
    find(".number", item).textContent = index + 1;
    find(".role", item).ariaLabel = `Role of ${name}`;
    find(".remove", item).ariaLabel = `Remove ${name}`;
    find(".content", item).ariaLabel = `Content of ${name}`;
    find(".fields", item).ariaLabel = `Other fields of ${name}, as JSON`;
    find(".problem", item).id = `problem-${index + 1}`;
  });
}

/** Say what a box of JSON holds, for the title of its section: "2 tools", or an object's keys. */
function summaryOf(json) {
  const value = peek(json);
  if (Array.isArray(value)) return counted(value.length, "tool");
  const keys = value && typeof value === "object" ? Object.keys(value) : [];
  if (keys.length) return keys.length > 3 ? counted(keys.length, "key") : keys.join(", ");
  return json.trim() ? "not empty" : "";
}

function drawMessage(message) {
  const item = copyOf("#message");
  const roles = find(".role", item);
  if (![...roles.options].some(({ value }) => value === message.role)) roles.add(new Option(message.role, message.role));
  for (const key of ["role", "content", "fields"]) {
    find(`.${key}`, item).value = message[key];
    bind(find(`.${key}`, item), (value) => (message[key] = value));
  }
  const showSummary = () => (find(".holds", item).textContent = summaryOf(message.fields));
  find(".fields", item).addEventListener("input", showSummary);
  showSummary();
  onSingleClick(find(".remove", item), () => removeMessage(item));
  return item;
}

function addMessage() {
  const { messages } = draft.chat;
  const item = insertMessage(messages.length, newMessage(messages.at(-1)?.role === "user" ? "assistant" : "user"));
  find(".content", item).focus();
}

function insertMessage(index, message) {
  const item = drawMessage(message);
  draft.chat.messages.splice(index, 0, message);
  find("#messages").insertBefore(item, find("#messages").children[index] ?? null);
  numberMessages();
  changed();
  return item;
}

function removeMessage(item) {
  const index = [...find("#messages").children].indexOf(item);
  const [message] = draft.chat.messages.splice(index, 1);
  item.remove();
  numberMessages();
  changed();
  find("#add").focus({ preventScroll: true });
  offerUndo(`Message ${index + 1} was removed.`, () => void insertMessage(index, message));
}
