// Asking the server about the draft, for one tokenizer.
//
// An outcome has `advice`, a list of sentences that may each have a button. Unless something
// prevented it, an outcome also has `ids`, and then perhaps `facts`, `spans` and a reply's `message`.

import { counted, find } from "./dom.js";
import { draft } from "./draft.js";
import { boxOf, goTo } from "./editor.js";
import { post, Refusal, rpc } from "./server.js";
import { takesChats, takesTools, tokenizers } from "./tokenizers.js";

const BOX_NAMES = { tools: "the tools", keywords: "the template keywords" };

/** Return the outcome for the draft's mode. `choose` switches the result to another tokenizer. */
export async function outcomeOf(info, choose, signal) {
  const ask = { text: ofText, chat: ofChat, reply: ofReply }[draft.mode];
  try {
    return await ask(info, choose, signal);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return { advice: [{ text: `The server refused this for ${info.name}: ${error.message}` }] };
  }
}

async function ofText(info, _, signal) {
  const { text } = draft;
  const { encoding } = await rpc("Encode", { tokenizer: info.name, input: { text } }, signal);
  return { ids: encoding.ids ?? [], facts: counted([...text].length, "character"), advice: [] };
}

async function ofChat(info, choose, signal, chat = draft.chat) {
  if (!takesChats(info)) {
    const text = `${info.name} has no chat template, so it works only on the Text tab.`;
    return { advice: [suggestAnother(text, takesChats, "chats", choose)] };
  }
  if (!chat.messages.length) return { advice: [{ text: "The chat is empty. Add a message." }] };

  const prompt = await post("playground/prompt", { ...chat, model: info.name }, signal);
  const { ids, mistakes, omitted, empty, tool_count: toolCount } = prompt;
  if (mistakes.length) return { mistakes, advice: mistakes.map(pointTo) };

  const advice = empty.map((number) => ({ text: `Message ${number} is empty, so it is left out of the prompt.` }));
  if (omitted.length) {
    const text = `The template of ${info.name} leaves these out, so they are not counted: ${omitted.join(", ")}.`;
    const usesTools = toolCount > 0 || chat.messages.some(({ role }) => role === "tool");
    advice.push(usesTools && !takesTools(info) ? suggestAnother(text, takesTools, "tools", choose) : { text });
  }
  const spans = prompt.spans.map((span) => ({ ...span, label: `${span.number} ${chat.messages[span.number - 1].role}` }));
  const facts = counted(chat.messages.length, "message") + (toolCount ? `, ${counted(toolCount, "tool")}` : "");
  return { ids, spans, facts, toolCount, advice };
}

async function ofReply(info, choose, signal) {
  const { reply: text, chat } = draft;
  // A reply can only follow a prompt that opens the assistant's turn or continues it.
  const ending = chat.ending === "closed" ? "open" : chat.ending;
  const prompt = await ofChat(info, choose, signal, { ...chat, ending });
  if (!prompt.ids) return prompt;
  if (!text) return { advice: [{ text: "Paste a model's raw reply to see its reasoning, content and tool calls." }] };

  const tokenizer = info.name;
  const options = { addSpecialTokens: false, splitSpecialTokens: false };
  const { encoding: { ids = [] } } = await rpc("Encode", { tokenizer, input: { text }, options }, signal);
  const toolsJson = prompt.toolCount ? chat.tools : "";
  const { messageJson } = await rpc("DecodeChat", { tokenizer, ids, promptIds: prompt.ids, toolsJson }, signal);
  const advice = [...prompt.advice];
  if (!toolsJson && takesTools(info)) {
    advice.push({ text: "The chat has no tools, so no text is read as a call.", label: "Add tools", action: () => goTo(find("#tools")) });
  }
  // A call's arguments are a string within this JSON, so parsing it changes none of their numbers.
  return { ids, message: JSON.parse(messageJson), facts: `after a prompt of ${prompt.ids.length.toLocaleString("en")}`, advice };
}

/** Return advice with a button for a tokenizer that has a feature, or else say that none has it. */
function suggestAnother(text, hasFeature, feature, choose) {
  const other = tokenizers.find(hasFeature);
  if (other) return { text, label: `Use ${other.name}`, action: () => choose(other.name) };
  return { text: `${text} No tokenizer here takes ${feature}. Whoever runs the server can add one that does.` };
}

function pointTo(mistake) {
  const name = BOX_NAMES[mistake.box] ?? `the other fields of message ${mistake.message + 1}`;
  return { text: `There is a mistake in ${name}.`, label: "Show it", action: () => goTo(boxOf(mistake)) };
}
