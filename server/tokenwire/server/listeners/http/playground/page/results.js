// The two results, each with its choice of tokenizer, its count and its tokens.

import { button, copyOf, counted, element, find } from "./dom.js";
import { draft } from "./draft.js";
import { changed, markMistakes } from "./editor.js";
import { outcomeOf } from "./outcomes.js";
import { drawReply } from "./reply.js";
import { labelOf, tokenizerFor, tokenizers } from "./tokenizers.js";
import { drawTokens, MOST_DRAWN } from "./tokens.js";

const NO_COUNT = "No count";

const cards = ["Tokenizer", "Second tokenizer"].map((label, index) => {
  const card = find("#results").appendChild(copyOf("#result"));
  find(".tokenizer", card).ariaLabel = label;
  find(".tokenizer", card).addEventListener("input", ({ target }) => choose(index, target.value));
  return card;
});
find("#total").addEventListener("click", () => find("#results").scrollIntoView());

const cardsInUse = () => cards.slice(0, draft.compare ? 2 : 1);

/** Remove the counts and dim the tokens, since they belong to an earlier draft. */
export function markResultsStale() {
  cards[1].hidden = !draft.compare;
  for (const card of cards) {
    card.ariaBusy = "true";
    find(".count", card).textContent = "Counting…";
  }
  find("#total").textContent = "Counting…";
}

/** Remove all that the results show, since the server cannot give new ones. */
export function clearResults() {
  for (const card of cards) show(card, { advice: [] });
  find("#total").textContent = NO_COUNT;
}

/** Ask the server about the draft, and show what it says. */
export async function updateResults(signal) {
  cards.forEach(showChoices);
  const outcomes = await Promise.all(cardsInUse().map((_, index) => drawnOutcome(index, signal)));
  signal.throwIfAborted();
  outcomes.forEach((outcome, index) => show(cards[index], outcome));
  markMistakes(outcomes.flatMap(({ mistakes = [] }) => mistakes));
  const counts = outcomes.map(({ ids }) => ids?.length.toLocaleString("en") ?? "–");
  const isPair = outcomes.length > 1 && outcomes.some(({ ids }) => ids);
  find("#total").textContent = isPair ? `${counts.join(" / ")} tokens` : find(".count", cards[0]).textContent;
}

function choose(index, name) {
  draft.tokenizers[index] = name;
  changed();
}

function showChoices(card, index) {
  const choice = find(".tokenizer", card);
  const options = tokenizers.map((info) => new Option(labelOf(info), info.name));
  // Replacing the options would close the list while the user is choosing from it.
  const isSame = options.length === choice.length && options.every((option, n) => option.isEqualNode(choice[n]));
  if (!isSame) choice.replaceChildren(...options);
  choice.value = tokenizerFor(index).name;
}

async function drawnOutcome(index, signal) {
  const info = tokenizerFor(index);
  const outcome = await outcomeOf(info, (name) => choose(index, name), signal);
  // The default is remembered like a choice, so that a new list cannot change it unannounced.
  const chosen = (draft.tokenizers[index] ??= info.name);
  if (chosen !== info.name) {
    const text = `This server does not have ${chosen}, so ${info.name} is shown.`;
    outcome.advice.unshift({ text, label: `Keep ${info.name}`, action: () => choose(index, info.name) });
  }
  if (outcome.ids?.length > MOST_DRAWN) outcome.advice.push({ text: `Only the first ${counted(MOST_DRAWN, "token")} are drawn.` });
  if (outcome.ids) outcome.drawn = await drawTokens(info.name, outcome.ids, outcome.spans ?? [], signal);
  return outcome;
}

function show(card, { ids, facts = "", advice, message, drawn = "" }) {
  card.ariaBusy = "false";
  find(".count", card).textContent = ids ? counted(ids.length, "token") : NO_COUNT;
  find(".facts", card).textContent = facts;
  find(".advice", card).replaceChildren(...advice.map(({ text, label, action }) => element("p", "", text, label ? button(label, action) : "")));
  find(".reading", card).replaceChildren(...(message ? drawReply(message) : []));
  find(".tokens", card).replaceChildren(drawn);
  find(".all-ids", card).hidden = !ids;
  find(".ids", card).textContent = ids ? `[${ids.join(", ")}]` : "";
}
