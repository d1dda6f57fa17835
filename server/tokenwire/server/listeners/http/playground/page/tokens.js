// Drawing tokens, so that every token can be seen even if its text cannot.

import { element } from "./dom.js";
import { rpc } from "./server.js";

export const MOST_DRAWN = 10_000;

const HUES = 5;
// Controls, formatting characters, and every kind of space but the usual one.
const INVISIBLE = /((?! )[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}])/u;
const NAMES = {
  "\r": "CR", "\u00a0": "NBSP", "\u00ad": "SHY", "\u200b": "ZWSP", "\u200c": "ZWNJ", "\u200d": "ZWJ",
  "\u200e": "LRM", "\u200f": "RLM", "\u2060": "WJ", "\ufe0f": "VS16", "\ufeff": "BOM",
};
const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]/;
const UTF8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/** Return the elements for the first tokens. Those in one of `spans` are put under its label. */
export async function drawTokens(tokenizer, allIds, spans, signal) {
  const ids = allIds.slice(0, MOST_DRAWN);
  const distinct = [...new Set(ids)];
  const { byId = [] } = await rpc("LookupTokens", { tokenizer, ids: distinct }, signal);
  const infos = new Map(distinct.map((id, index) => [id, byId[index]]));
  const tokens = ids.map((id) => ({ ...infos.get(id), id, before: [], text: "", after: [], shared: "" }));
  divideText(tokens);

  const all = document.createDocumentFragment();
  let openSpan, holder;
  tokens.forEach((token, index) => {
    const span = spans.find(({ start, end }) => start <= index && index < end);
    if (span && span !== openSpan) {
      holder = all.appendChild(element("span", "span"));
      holder.dataset.label = span.label;
    }
    openSpan = span;
    (span ? holder : all).append(drawToken(token, index));
  });
  return all;
}

/**
 * Give each token its `text`, and the bytes `before` and `after` it that are no whole character.
 * A character that several tokens share is the text of the first one, and each of them has its bytes.
 * So GPT-2's three tokens for " 🍵" are drawn as " 🍵 F0 9F", "8D" and "B5".
 */
function divideText(tokens) {
  const bytes = tokens.flatMap((token) => [...atob(token.rawBytes ?? "")].map((char) => ({ value: char.charCodeAt(0), token })));
  for (let at = 0; at < bytes.length; ) {
    const { value: first, token: owner } = bytes[at];
    const wanted = bytes.slice(at, at + (first < 0xc0 ? 1 : first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4));
    const character = decode(wanted.map(({ value }) => value));
    const taken = character ? wanted : [bytes[at]];
    owner.text += character;
    if (!character || taken.at(-1).token !== owner) {
      for (const { value, token } of taken) {
        (token.text ? token.after : token.before).push(value);
        token.shared = character;
      }
    }
    at += taken.length;
  }
}

function decode(values) {
  try {
    return UTF8.decode(Uint8Array.from(values));
  } catch {
    return "";
  }
}

function drawToken({ id, token: spelling = "", special, before, text, after, shared }, index) {
  const drawn = element("span", `token ${special ? "special" : `hue${index % HUES}`}`);
  // A token that decodes to nothing is shown as the vocabulary writes it.
  const shown = text || (before.length ? "" : spelling);
  // The id of a token that ends a line goes before the break, to stay on the token's own line.
  const endsLine = shown.endsWith("\n");
  drawn.append(...drawBytes(before), ...drawText(shown), ...drawBytes(after), mark("id", id));
  if (endsLine) drawn.lastChild.after(drawn.lastChild.previousSibling);
  if (RIGHT_TO_LEFT.test(text + shared)) drawn.classList.add("rtl");
  else if (/[\p{L}\p{N}]$/u.test(text)) drawn.classList.add("ltr");
  drawn.dataset.id = id;
  drawn.title = `Id ${id}${shared ? `, with part of ${shared}` : ""}`;
  return drawn;
}

function drawBytes(values) {
  return values.length ? [mark("bytes", values.map((value) => hex(value, 2)).join(" "))] : [];
}

/** Return a token's text, with a label in place of each invisible character. */
function drawText(text) {
  // An accent or a vowel sign has no width of its own, so alone it gets a dotted circle to sit on.
  const based = text.replace(/^(?=\p{M}+$)(?!\p{Default_Ignorable_Code_Point})/u, "◌");
  return based.split(INVISIBLE).flatMap((piece, index) => {
    if (index % 2 === 0) return piece ? [piece] : [];
    if (piece === "\n") return [mark("break", "↵"), "\n"];
    if (piece === "\t") return [mark("tab", "→")];
    return [mark("invisible", NAMES[piece] ?? `U+${hex(piece.codePointAt(0), 4)}`)];
  });
}

/** Return a label that the stylesheet draws, so that it is not copied with the text. */
function mark(kind, label) {
  const made = element("span", `mark ${kind}`);
  made.dataset.label = label;
  return made;
}

const hex = (value, digits) => value.toString(16).toUpperCase().padStart(digits, "0");
