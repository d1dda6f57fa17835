// Small helpers for the page. Text from a user or from the server is only ever set as text.

/** Return the first element that matches a selector. */
export const find = (selector, within = document) => within.querySelector(selector);

/** Return a new copy of the element in one of the page's templates. */
export const copyOf = (template) => find(template).content.firstElementChild.cloneNode(true);

/** Return a new element. A child that is a string becomes text. */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** Return a button that runs an action. */
export function button(label, action, className = "") {
  const made = element("button", className, label);
  onSingleClick(made, action);
  return made;
}

/**
 * Run an action on a click, but not on the second click of a double click.
 * The first click often moves another button under the pointer.
 */
export function onSingleClick(target, action) {
  target.addEventListener("click", (event) => event.detail > 1 || action());
}

/** Return a count with its noun: `counted(1200, "token")` is "1,200 tokens". */
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** Return the value of some JSON, or undefined. It is only for looking: it loses numbers and order. */
export function peek(json) {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}
