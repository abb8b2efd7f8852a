// Building elements. Strings always become text nodes, so no data is ever read as markup.

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") element.addEventListener(name.slice(2), guarded(value));
    else if (value !== false && value !== undefined) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

export const h = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const show = (parent, ...children) => parent.replaceChildren(...present(children));

/** An action whose failure goes to the notice at the top of the page. */
export const guarded = (action) => async (event) => {
  try {
    await action(event);
  } catch (error) {
    notice(error.message);
  }
};

export function notice(text) {
  show(document.querySelector("#notice"), text && [h("span", null, text), button("Dismiss", () => notice())]);
}

/** It ignores clicks while its action runs, and keeps the focus. */
export function button(label, action, attributes) {
  const onclick = async () => {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await action();
    } finally {
      element.ariaBusy = null;
    }
  };
  const element = h("button", { type: "button", onclick, ...attributes }, label);
  return element;
}

export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

export const empty = (text) => h("p", { class: "empty" }, text);

export function checkbox(label, onchange, title) {
  const input = h("input", { type: "checkbox", onchange });
  return { input, element: h("label", { title }, input, label) };
}

export const table = (headings, rows) =>
  h(
    "div",
    { class: "scroll", tabindex: 0 },
    h(
      "table",
      null,
      h("thead", null, h("tr", null, headings.map((heading) => h("th", { scope: "col" }, heading)))),
      h("tbody", null, rows.map((row) => h("tr", null, row.map((cell) => h("td", null, cell))))),
    ),
  );

/** Buttons of which one is pressed. */
export function choices(labels, onchoose) {
  const buttons = labels.map((label) => button(label, () => (group.choose(label), onchoose(label))));
  const group = {
    element: h("div", { class: "choices", role: "group" }, buttons),
    choose(label) {
      group.chosen = label;
      buttons.forEach((each, index) => (each.ariaPressed = String(labels[index] === label)));
    },
  };
  group.choose(labels[0]);
  return group;
}

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export function size(bytes) {
  const scale = Math.min(4, Math.floor(Math.log10(bytes || 1) / 3));
  const value = bytes / 1000 ** scale;
  return `${value.toFixed(scale && value < 100 ? 1 : 0)}\u00a0${["B", "KB", "MB", "GB", "TB"][scale]}`;
}

export const duration = (ms) => (ms < 1000 ? `${ms.toFixed(ms < 10 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(1)} s`);

export const abridge = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
