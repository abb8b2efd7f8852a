// An XML tree whose branches are read when they are opened, from the peer or from a parsed item.
//
// A node is {name, attributes: [[name, value]], text, elements, glimpse, call, page}. `name` is empty for
// text. `glimpse` is the text of its first few children. `page(from)` gives {nodes, next}: some children, and where the rest start.
import { batches, literal } from "./api.js";
import { abridge, badge, button, count, h } from "./dom.js";

const PAGE = 200;
const TEXT = 400;
const GLIMPSE = 70;
const CALLS = "urn:axml:1";

function callBadges({ attributes, elements }) {
  const { mode, every, valid, when, "axml:error": error } = Object.fromEntries(attributes);
  const state = every ? `every ${every}` : (mode ?? "lazy");
  const stores = state !== "lazy";
  const notes = [`${state} call`, valid && `kept ${valid}`, when && "guarded", stores && !elements && "no results yet"];
  return [badge(notes.filter(Boolean).join(", "), "accent"), error && badge("failing", "bad")];
}

function line(node) {
  const text = node.text && h("span", { class: "text" }, abridge(node.text, TEXT));
  if (!node.name) return text;
  const attribute = ([name, value]) => [" ", h("span", { class: "tok-propertyName" }, name), "=", h("span", { class: "tok-string" }, `"${abridge(value, TEXT)}"`)];
  const tag = (text) => h("span", { class: "tok-typeName" }, text);
  const closing = node.elements ? tag(">") : text ? [tag(">"), text, tag(`</${node.name}>`)] : tag("/>");
  return [tag(`<${node.name}`), node.attributes.map(attribute), closing, node.call && callBadges(node)];
}

/** `depth` levels are open at first. */
export function branch(node, depth = 0) {
  if (!node.elements) return h("div", { class: "leaf" }, line(node));
  const children = h("div", { class: "children" });
  let loaded = false;
  const ontoggle = async () => {
    if (loaded) return;
    loaded = true;
    await append(children, node.page, 1, depth - 1).catch((error) => {
      loaded = false;
      throw error;
    });
  };
  const glimpse = h("span", { class: "hint glimpse" }, abridge(node.glimpse, GLIMPSE));
  const summary = h("summary", null, line(node), h("span", { class: "hint" }, count(node.elements, "element")), glimpse);
  return h("details", { open: depth > 0 && "", ontoggle }, summary, children);
}

/** Adds one page of children, and a button for the next. */
export async function append(parent, page, from, depth) {
  const { nodes, next } = await page(from);
  const shown = nodes.filter((node) => node.name || node.text.trim());
  parent.append(...shown.map((node) => branch(node, shown.length <= 5 ? depth : 0)));
  if (!next) return;
  const more = button("Show more", () => append(parent, page, next, 0).then(() => more.remove()));
  parent.append(more);
}

/** A node of a document that DOMParser made. Such a document runs nothing, and is never attached. */
export function parsed(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    return { text: node.nodeType === Node.TEXT_NODE ? node.data : new XMLSerializer().serializeToString(node) };
  }
  return {
    name: node.nodeName,
    attributes: [...node.attributes].map(({ name, value }) => [name, value]),
    elements: node.childElementCount,
    text: node.childElementCount ? "" : node.textContent,
    glimpse: Array.prototype.slice
      .call(node.children, 0, 4)
      .filter((child) => !child.childElementCount && child.textContent.trim())
      .map((child) => child.textContent.trim().slice(0, GLIMPSE))
      .join(" · "),
    call: node.namespaceURI === CALLS && node.localName === "call",
    page: (from) => ({
      nodes: Array.prototype.slice.call(node.childNodes, from - 1, from - 1 + PAGE).map(parsed),
      next: node.childNodes.length >= from + PAGE && from + PAGE,
    }),
  };
}

/** Pages of the children of a stored node. Each is a query, so only what is shown leaves its owner. */
export function stored(name, raw, path = "") {
  return async (from) => {
    const query = `for $n in subsequence(doc(${literal(name)})${path}/node(), ${from}, ${PAGE + 1})
      return serialize(map {
        "name": name($n[self::*]),
        "attributes": array { $n/@* ! [name(), substring(., 1, ${TEXT + 1})] },
        "elements": count($n/*),
        "glimpse": string-join($n/*[position() le 4][not(*)] ! normalize-space(substring(., 1, ${GLIMPSE}))[.], " · "),
        "call": exists($n/self::axml:call),
        "text": if ($n/*) then "" else substring(
          if ($n/(self::* | self::text())) then string($n) else serialize($n), 1, ${TEXT + 1})
      }, map { "method": "json" })`;
    const nodes = [];
    for await (const batch of batches("/query", { query, raw })) {
      nodes.push(...batch.filter((line) => line.type).map((line) => JSON.parse(line.value)));
    }
    nodes.forEach((node, index) => (node.page = stored(name, raw, `${path}/node()[${from + index}]`)));
    return { nodes: nodes.slice(0, PAGE), next: nodes.length > PAGE && from + PAGE };
  };
}
