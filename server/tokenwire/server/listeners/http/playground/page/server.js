// Calls to the server. Every URL is relative, so that the page works under a proxy's path prefix.

// While a call is waiting, the server's health route must answer this often, and this fast.
const PROBE_EVERY_MS = 1500;
const PROBE_TIMEOUT_MS = 3000;
const CALL_TIMEOUT_MS = 150_000;

const DOWN = "The server cannot be reached. It may be stopped or restarting.";
const HUNG = "The server is not answering. It may be hung or overloaded.";

/** The server gave no result, but may give one later. */
export class Outage extends Error {}

/** The server wants its token, and the call had none or another. */
export class TokenNeeded extends Error {}

/** The server refused a request, and would refuse it again. */
export class Refusal extends Error {}

// The token lives only in this variable, and is never stored.
let token = "";

export const hasToken = () => token !== "";

export function useToken(given) {
  token = given;
}

/** Call a method of the tokenizer service, and return its response. */
export const rpc = (method, request, signal) => post(`tokenwire.v1.TokenizerService/${method}`, request, signal);

/** Send JSON and return the response's JSON. It throws one of this module's errors, or is aborted. */
export async function post(path, request, signal) {
  const headers = headersWithToken();
  // Half of a character, which a text box can hold, is not valid in a request.
  const body = JSON.stringify(request, (_, value) => (typeof value === "string" ? value.toWellFormed() : value));
  const watch = watchForHang();
  let response, text;
  try {
    response = await fetch(path, { method: "POST", headers, body, signal: AbortSignal.any([signal, watch.signal]) });
    text = await response.text();
  } catch {
    signal.throwIfAborted();
    throw new Outage(watch.signal.aborted ? HUNG : DOWN);
  } finally {
    watch.stop();
  }
  signal.throwIfAborted();
  const isJson = response.headers.get("content-type") === "application/json";
  if (response.ok && isJson) return JSON.parse(text);
  throw failure(response.status, isJson ? JSON.parse(text) : {});
}

function headersWithToken() {
  const headers = new Headers({ "content-type": "application/json" });
  try {
    if (token) headers.set("authorization", `Bearer ${token}`);
  } catch {
    throw new TokenNeeded(); // No header can hold these characters, so they are not the token.
  }
  return headers;
}

/** Return the error for a status. A body with no message came from a proxy, and not the server. */
function failure(status, body) {
  const message = body.message ?? body.error?.message;
  if (status === 401) return new TokenNeeded();
  if (status === 413) return new Refusal("this input is larger than the server accepts");
  if (!message) return new Outage(`${DOWN} A proxy answered with status ${status}.`);
  if (status === 404) return new Outage(`The server's tokenizers have changed: ${message}.`);
  if (status === 429 || status > 500) return new Outage(`The server cannot answer just now: ${message}.`);
  return new Refusal(message);
}

/**
 * Return a signal that aborts once the server seems hung, and a function that stops watching.
 * A short timeout on the call itself would also end a large input that the server is working on.
 */
function watchForHang() {
  const hung = new AbortController();
  const probe = () =>
    fetch("health", { cache: "no-store", signal: AbortSignal.timeout(PROBE_TIMEOUT_MS) }).catch(() => hung.abort());
  const timer = setInterval(probe, PROBE_EVERY_MS);
  return {
    signal: AbortSignal.any([hung.signal, AbortSignal.timeout(CALL_TIMEOUT_MS)]),
    stop: () => clearInterval(timer),
  };
}
