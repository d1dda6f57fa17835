// Keeping the results in step with the draft, also while the server is away or wants its token.

import { find } from "./dom.js";
import { save } from "./draft.js";
import { startEditor } from "./editor.js";
import { readWaitingBody, watchForBodies } from "./paste.js";
import { clearResults, markResultsStale, updateResults } from "./results.js";
import { hasToken, Outage, Refusal, TokenNeeded, useToken } from "./server.js";
import { expireTokenizers, listTokenizers } from "./tokenizers.js";

const TYPING_PAUSE_MS = 80;
const RETRY_MS = 1000;
const LONGEST_RETRY_MS = 60_000;

let attempt = new AbortController();
let timer;
// How many times in a row the server listed its tokenizers, and then failed on this draft.
let failures = 0;

/** Drop the attempt that is under way, and start another after a delay. */
function updateAfter(delay) {
  attempt.abort();
  attempt = new AbortController();
  clearTimeout(timer);
  timer = setTimeout(update, delay, attempt.signal);
}

async function update(signal) {
  let isListed = false;
  try {
    await listTokenizers(signal);
    isListed = true;
    showEditor();
    await readWaitingBody(signal);
    await updateResults(signal);
    find("#outage").textContent = "";
    failures = 0;
  } catch (error) {
    if (signal.aborted) return;
    expireTokenizers();
    clearResults();
    if (error instanceof TokenNeeded) return askForToken();
    if (!(error instanceof Outage || error instanceof Refusal)) throw error;
    find("#outage").textContent = `${error.message} Your input is safe, and this page keeps trying.`;
    find("#token-problem").textContent = "";
    // The draft itself may be what a running server fails on, so it is sent less and less often.
    updateAfter(isListed ? Math.min(RETRY_MS * 2 ** failures++, LONGEST_RETRY_MS) : RETRY_MS);
  }
}

function showEditor() {
  const wasSigningIn = !find("#sign-in").hidden;
  find("#sign-in").hidden = true;
  find("#token").value = "";
  find("main").hidden = find("#toolbar").hidden = false;
  if (wasSigningIn) find("#modes :checked").focus();
}

function askForToken() {
  const isAsking = !find("#sign-in").hidden;
  const problem = isAsking ? "That is not this server's token." : "The server's token has changed.";
  find("#token-problem").textContent = hasToken() ? problem : "";
  find("#outage").textContent = "";
  find("#sign-in").hidden = false;
  useToken("");
  if (!isAsking) find("#token").focus();
}

document.addEventListener("draftchange", ({ detail }) => {
  find("#unsaved").hidden = save();
  markResultsStale();
  failures = 0;
  updateAfter(detail.isTyping ? TYPING_PAUSE_MS : 0);
});
find("#sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  useToken(find("#token").value.trim());
  find("#token-problem").textContent = "";
  markResultsStale();
  updateAfter(0);
});

startEditor();
watchForBodies();
markResultsStale();
updateAfter(0);
