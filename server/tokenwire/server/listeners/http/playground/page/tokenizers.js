// The server's tokenizers, and what each of them can take.

import { draft } from "./draft.js";
import { rpc } from "./server.js";

// A server can be reloaded or replaced between two edits, so an older list is fetched again.
const FRESH_FOR_MS = 5000;

export let tokenizers = [];
let listedAt = -Infinity;

export const takesChats = (info) => Boolean(info.hasChatTemplate);
export const takesTools = (info) => Boolean(info.chatFeatures?.tools);

/** Fetch the list of tokenizers, unless it is fresh. */
export async function listTokenizers(signal) {
  if (performance.now() - listedAt < FRESH_FOR_MS) return;
  ({ tokenizers } = await rpc("ListTokenizers", {}, signal));
  listedAt = performance.now();
}

/** Make the next `listTokenizers` ask the server. */
export function expireTokenizers() {
  listedAt = -Infinity;
}

/** Return the tokenizer for the first or the second result: the chosen one if it is served. */
export function tokenizerFor(index) {
  const chosen = tokenizers.find(({ name }) => name === draft.tokenizers[index]);
  return chosen ?? tokenizers[Math.min(index, tokenizers.length - 1)];
}

/** Return a tokenizer's name with what it takes, such as "qwen (chat, tools)". */
export function labelOf(info) {
  return `${info.name} (${takesTools(info) ? "chat, tools" : takesChats(info) ? "chat" : "text only"})`;
}
