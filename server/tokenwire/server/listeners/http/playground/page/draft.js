// All that the user has typed or chosen. The boxes show it, and every request is made from it.
//
// It is kept in sessionStorage, which outlasts a reload but belongs to one tab, since the text may
// be private. JSON that the user wrote is always a string here. chat.py describes the chat's form.

const STORAGE_KEY = `tokenwire-playground:${location.pathname}`;

/** Return a message. `fields` is the JSON text of its other keys. */
export const newMessage = (role, content = "", fields = "") => ({ role, content, fields });

/** Return a chat that has nothing but these messages. */
export const newChat = (...messages) => ({ messages, tools: "", keywords: "", thinking: "", effort: "", ending: "open" });

/** Return a chat with a tool, a call and its result. */
export function exampleChat() {
  const call = `{"tool_calls": [{
  "id": "call00001", "type": "function",
  "function": {"name": "brew", "arguments": {"leaf": "Assam"}}
}]}`;
  const tools = `[{"type": "function", "function": {
  "name": "brew",
  "description": "Brews tea",
  "parameters": {"type": "object", "properties": {"leaf": {"type": "string"}}}
}}]`;
  const chat = newChat(
    newMessage("system", "You run the tea room."),
    newMessage("user", "A pot of Assam, please."),
    newMessage("assistant", "", call),
    newMessage("tool", "Brewed for 4 minutes.", '{"tool_call_id": "call00001"}'),
  );
  return { ...chat, tools };
}

export const draft = {
  mode: "text",
  text: "Tea is ready 🍵 お茶が入りました。",
  reply: "",
  chat: newChat(newMessage("user", "Hi")),
  // The names that were chosen for the two results. Null means that none has been.
  tokenizers: [null, null],
  compare: false,
  withIds: false,
  ...stored(),
};

/** Return a copy of the draft that later edits do not change. */
export const snapshot = () => structuredClone(draft);

/** Store the draft, and return whether the browser had room for it. */
export function save() {
  try {
    // If the new draft does not fit, a reload must not bring back an older one.
    sessionStorage.removeItem(STORAGE_KEY);
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify(draft));
    return true;
  } catch {
    return false;
  }
}

function stored() {
  try {
    return JSON.parse(sessionStorage.getItem(STORAGE_KEY));
  } catch {
    return null; // A browser's settings can forbid storage.
  }
}
