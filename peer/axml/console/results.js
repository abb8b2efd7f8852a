// The items of an answer, as trees or as the rows of a table.
import { abridge, h, table } from "./dom.js";
import { branch, parsed } from "./tree.js";

const MOST_COLUMNS = 30;
const LONGEST_PARSED = 5_000_000;

/** The item's element, unless it is none or is too large to parse in the page. */
function element({ type, value }) {
  if ((type !== "element()" && type !== "document-node()") || value.length > LONGEST_PARSED) return null;
  const tree = new DOMParser().parseFromString(value, "application/xml");
  return tree.getElementsByTagNameNS("http://www.w3.org/1999/xhtml", "parsererror").length ? null : tree.documentElement;
}

export function asTrees(items) {
  const tree = (item) => {
    const root = element(item);
    if (root) return branch(parsed(root), items.length > 20 ? 0 : 2);
    return h("div", { class: "leaf" }, abridge(item.value, 5000), h("span", { class: "hint" }, item.type));
  };
  return h("div", { class: "tree" }, items.map(tree));
}

/** An element's attributes and children, or a map's entries, by column. */
function cells(item) {
  const root = element(item);
  const row = new Map();
  const add = (column, text) => row.set(column, row.has(column) ? `${row.get(column)}, ${text}` : text);
  if (root) {
    for (const { name, value } of root.attributes) if (!/^xmlns(:|$)/.test(name)) add(`@${name}`, value);
    for (const child of root.children) add(child.nodeName, child.textContent);
    const own = [...root.childNodes].some((child) => child.nodeType === Node.TEXT_NODE && child.data.trim());
    if (own) add(root.nodeName, root.textContent);
  } else if (item.type === "map(*)" && item.value.startsWith("{")) {
    // Numbers keep their digits, which a JavaScript number might not.
    const exact = (_, value, context) => (typeof value === "number" && context ? JSON.rawJSON(context.source) : value);
    for (const [key, value] of Object.entries(JSON.parse(item.value, exact))) {
      add(key, typeof value === "string" ? value : JSON.stringify(value));
    }
  } else {
    add("value", item.value);
  }
  return row;
}

const cell = (text) => h("span", { class: "cell", title: text }, text);

export function asTable(items) {
  const rows = items.map(cells);
  const columns = [...new Set(rows.flatMap((row) => [...row.keys()]))];
  const hidden = columns.splice(MOST_COLUMNS).length;
  return table(
    ["#", ...columns, ...(hidden ? [`and ${hidden} more`] : [])],
    rows.map((row, index) => [index + 1, ...columns.map((column) => cell(abridge(row.get(column) ?? "", 300)))]),
  );
}
