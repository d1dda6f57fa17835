// Drawing what the server read from a model's raw reply.

import { element } from "./dom.js";

/** Return a heading and a text for each part of the message that DecodeChat gave. */
export function drawReply({ reasoning_content: reasoning = "", content, tool_calls: calls = [], invalid_tool_calls: invalid = [] }) {
  return [
    ...part("Reasoning", "reasoning", reasoning),
    ...part("Content", "answer", content),
    ...calls.flatMap(({ function: call }, index) => part(`Tool call ${index + 1}: ${call.name}`, "call", call.arguments)),
    ...(calls.length ? [] : part("Tool calls", "no-calls", "")),
    ...invalid.flatMap(({ name, text }) => part(`Invalid call${name ? ` to ${name}` : ""}: it is unfinished or cannot be read`, "invalid-call", text)),
    element("h3", "", "Tokens of the reply"),
  ];
}

const part = (heading, className, text) => [element("h3", "", heading), element("pre", className, text)];
