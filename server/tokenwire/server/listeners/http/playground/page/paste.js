// Filling in the chat from a request body that was pasted into any box. The server reads the body.

import { counted, find, peek } from "./dom.js";
import { draft, snapshot } from "./draft.js";
import { changed, replaceDraft, setDraft } from "./editor.js";
import { tell } from "./notice.js";
import { post, Refusal } from "./server.js";

// Signs of a body that a log has truncated, quoted or put among other text. The server cannot
// read such a body, but the user must be told that its count is not a prompt's.
const PART_OF_BODY = /["'](messages|input)\\?["']\s*:\s*\[/;
const START_OF_BODY = /^\{\s*"model"\s*:/;

// The paste that the server has not read yet. Until it has, the text is in its box like any other.
let waiting = null;

/** Start to look for a request body in whatever is pasted or dropped into a box. */
export function watchForBodies() {
  document.addEventListener("beforeinput", ({ target, data }) => {
    if (target.tagName !== "TEXTAREA") return;
    // `trim` also removes a byte order mark, which JSON does not allow.
    const body = requestBodyIn(data?.trim() ?? "");
    if (body) waiting = { body, pasted: data, box: target, before: snapshot() };
    else if (waiting) dropWaitingBody();
  });
  document.addEventListener("draftchange", ({ detail }) => {
    if (!waiting) return;
    // Typing here is the paste itself. The chat's buttons and lists edit it with no `beforeinput`.
    if (detail.isTyping) waiting.withPaste = snapshot();
    else if (JSON.stringify(draft.chat) !== JSON.stringify(waiting.withPaste.chat)) dropWaitingBody();
  });
}

/** Give up the paste that is waiting, since reading it would undo an edit that came after it. */
function dropWaitingBody() {
  waiting = null;
  tell("The request that you pasted was not read, because you made an edit first. Paste it again to fill in the chat.");
}

/** Have the server read the body that was pasted, if there is one. After an outage it is still waiting. */
export async function readWaitingBody(signal) {
  if (!waiting) return;
  const paste = waiting;
  try {
    const read = await post("playground/paste", { body: paste.body, api: paste.api }, signal);
    waiting = null;
    fillInChat(read, paste);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    waiting = null;
    tell(`That looks like a request, but it cannot be read: ${error.message}. It stays in its box as plain text.`);
  }
}

/** Return a text if it looks like a request body, or a body for it if it is a list of messages. */
function requestBodyIn(text) {
  const value = peek(text);
  if (Array.isArray(value)) return value.length && value.every((each) => each?.role) ? `{"messages": ${text}}` : null;
  const isBody = Array.isArray(value?.messages) || Array.isArray(value?.input) || typeof value?.input === "string";
  return isBody || PART_OF_BODY.test(text) || (value === undefined && START_OF_BODY.test(text)) ? text : null;
}

function fillInChat({ api, other_api: otherApi, chat, tokenizer, notes }, paste) {
  const { before, withPaste, box, pasted } = paste;
  // The box gets back what it held, so that the body is not also counted as its text.
  setDraft({ text: before.text, reply: before.reply, chat: before.chat });

  const alternatives = {
    "Count it as text": () => {
      const isForText = box.matches("#text, #reply, .content") && !paste.api;
      // A message's box has no id, and the ids of the other two are the draft's own keys.
      const key = box.id || "chat";
      const parts = isForText ? { mode: before.mode, [key]: withPaste[key] } : { mode: "text", text: pasted };
      replaceDraft("What you pasted is counted as plain text.", { chat: before.chat, tokenizers: before.tokenizers, ...parts });
    },
  };
  if (otherApi) {
    alternatives[`Read it as ${otherApi}`] = () => {
      waiting = { ...paste, api: otherApi, before: snapshot(), withPaste: snapshot() };
      changed();
    };
  }
  const held = [counted(chat.messages.length, "message")];
  if (chat.tools) held.push(counted(peek(chat.tools).length, "tool"));
  const sentences = [`The chat was filled in from your ${api} request, with ${held.join(" and ")}.`];
  if (tokenizer) sentences.push(`Its tokenizer is ${tokenizer}.`);
  const tokenizers = [tokenizer ?? before.tokenizers[0], before.tokenizers[1]];
  replaceDraft([...sentences, ...notes].join(" "), { mode: "chat", chat, tokenizers }, alternatives);
  // The box that had the focus may be gone, and a long chat would lie between it and Undo.
  find("#notice").focus();
}
