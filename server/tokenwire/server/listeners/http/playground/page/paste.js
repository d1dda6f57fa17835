// Filling in the chat from a request body that was pasted into any box. The server reads the body.

import { counted, peek } from "./dom.js";
import { snapshot } from "./draft.js";
import { changed, replaceDraft, setDraft } from "./editor.js";
import { tell } from "./notice.js";
import { post, Refusal } from "./server.js";

// The start of a body that is not whole JSON, as when a log has truncated it.
const BROKEN_BODY = /^\s*\{[^]*"messages"\s*:\s*\[/;

// The paste that the server has not read yet. Until it has, the text is in its box like any other.
let waiting = null;

/** Start to look for a request body in whatever is pasted or dropped into a box. */
export function watchForBodies() {
  document.addEventListener("beforeinput", ({ target, data }) => {
    if (target.tagName !== "TEXTAREA") return;
    const body = requestBodyIn(data ?? "");
    // Any later edit drops the paste that is waiting, since reading it would undo that edit.
    waiting = body ? { body, pasted: data, box: target, before: snapshot() } : null;
  });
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

/** Return a text if it is a request body, or a body for it if it is a list of messages. */
function requestBodyIn(text) {
  const value = peek(text);
  if (value === undefined) return BROKEN_BODY.test(text) ? text : null;
  if (Array.isArray(value)) return value.length && value.every((each) => each?.role) ? `{"messages": ${text}}` : null;
  const isBody = Array.isArray(value?.messages) || Array.isArray(value?.input) || typeof value?.input === "string";
  return isBody ? text : null;
}

function fillInChat({ api, other_api: otherApi, chat, tokenizer, notes }, paste) {
  const { before, box, pasted } = paste;
  const { text, reply, chat: chatWithPaste } = snapshot();
  // The box gets back what it held, so that the body is not also counted as its text.
  setDraft({ text: before.text, reply: before.reply, chat: before.chat });

  const alternatives = {
    "Count it as text": () => {
      const isForText = box.matches("#text, #reply, .content") && !paste.api;
      const parts = isForText ? { mode: before.mode, text, reply, chat: chatWithPaste } : { mode: "text", text: pasted, chat: before.chat };
      replaceDraft("What you pasted is counted as plain text.", { ...parts, tokenizers: before.tokenizers });
    },
  };
  if (otherApi) {
    alternatives[`Read it as ${otherApi}`] = () => {
      waiting = { ...paste, api: otherApi, before: snapshot() };
      changed();
    };
  }
  const held = [counted(chat.messages.length, "message")];
  if (chat.tools) held.push(counted(peek(chat.tools).length, "tool"));
  const sentences = [`The chat was filled in from your ${api} request, with ${held.join(" and ")}.`];
  if (tokenizer) sentences.push(`Its tokenizer is ${tokenizer}.`);
  const tokenizers = [tokenizer ?? before.tokenizers[0], before.tokenizers[1]];
  replaceDraft([...sentences, ...notes].join(" "), { mode: "chat", chat, tokenizers }, alternatives);
}
