// The documents view: the network's documents on the left, and one of them on the right.
import { ask, literal, request } from "./api.js";
import { badge, button, choices, count, empty, h, notice, show, size } from "./dom.js";
import { append, stored } from "./tree.js";
import { versions } from "./versions.js";

const LISTED = 300;
const TONES = { own: "accent", replica: "good", behind: "bad" };

const fullName = (row) => `${row.name}@${row.owner}`;
const find = async (name) => (await ask("GET", "/docs", { parameters: { match: name, limit: 1 } }))[0];

/** The top elements of a large document may be vast, so there a record is one that is small. */
function firstRecords(row) {
  const records = row.bytes < 1_000_000 ? "/*/*" : "//*[descendant::*[200]]/*[not(descendant::*[200])]";
  return `(doc(${literal(fullName(row))})${records})[position() <= 100]`;
}

export function documentsView(me, startQuery) {
  let conflicts = new Set();
  let chosen = null;

  async function refresh() {
    conflicts = new Set((await ask("GET", "/conflicts")).map((conflict) => conflict.latest.name));
    const [row] = await Promise.all([chosen && find(chosen), drawList()]);
    await drawDocument(row);
  }

  /** The peer does the filtering, so the page never holds more names than it shows. */
  async function drawList() {
    const containing = filter.value;
    const found = await ask("GET", "/docs", { parameters: { containing, limit: LISTED + 1 } });
    if (containing !== filter.value) return;
    const entry = (row) => {
      const name = fullName(row);
      const label = [h("span", null, name), conflicts.has(name) && badge("conflict", "bad"), h("span", { class: "hint" }, size(row.bytes))];
      const choose = () => {
        chosen = name;
        for (const other of list.children) other.ariaCurrent = other === element ? "true" : null;
        return find(name).then((row) => name === chosen && drawDocument(row));
      };
      const element = button(label, choose, { "aria-current": name === chosen && "true" });
      return element;
    };
    show(
      list,
      found.slice(0, LISTED).map(entry),
      found.length > LISTED && empty("There are more; the filter narrows them."),
      !found.length && empty(containing ? "Nothing matches." : "There are no documents yet."),
    );
  }

  async function drawDocument(row) {
    if (!row) return show(detail, empty("Choose a document, or upload XML, JSON, CSV or HTML files."));
    const name = fullName(row);
    const body = h("div");
    const open = async (label) => {
      const content = h("div", { class: label === "History" ? "stack" : "tree" });
      show(body, content);
      if (label === "History") show(content, await versions(name, row.copy === "own", refresh));
      else await append(content, stored(name, label === "Stored"), 1, 2);
    };
    const tabs = choices(row.calls ? ["Stored", "Expanded", "History"] : ["Stored", "History"], open);
    if (conflicts.has(name)) tabs.choose("History");
    const copy = (method) => () => request(method, "/replicas/", { name }).then(refresh);
    const remove = () => confirm(`Delete ${name}? Its history is kept.`) && request("DELETE", "/docs/", { name }).then(refresh);
    const activate = () => request("POST", "/activate/", { name }).then(refresh);
    const action = { own: button("Delete", remove), remote: button("Replicate here", copy("PUT")) }[row.copy];
    const facts = [size(row.bytes), row.calls > 0 && count(row.calls, "call"), `version ${row.version}`];
    show(
      detail,
      h("h2", null, name, badge(row.copy, TONES[row.copy])),
      h("p", { class: "hint" }, facts.filter(Boolean).join(" · ")),
      h(
        "div",
        { class: "bar" },
        tabs.element,
        button("Query", () => void startQuery(firstRecords(row))),
        row.copy === "own" && row.calls > 0 && button("Activate", activate, { title: "Make the calls that store their results" }),
        action ?? button("Stop replicating", copy("DELETE")),
      ),
      body,
    );
    await open(tabs.chosen);
  }

  /** A file that is refused does not stop the others. */
  async function upload() {
    const refusals = [];
    for (const file of picker.files) {
      const exists = await find(`${file.name}@${me}`);
      if (exists && !confirm(`Replace ${file.name}? The present version stays in its history.`)) continue;
      progress.textContent = `Uploading ${file.name} (${size(file.size)})…`;
      // The peer tells the format by the name. A browser's guess depends on what is installed.
      await request("PUT", "/docs/", { name: `${file.name}@${me}`, parameters: { file: file.name }, body: file.slice() }).then(
        () => (chosen = `${file.name}@${me}`),
        (error) => refusals.push(error.message),
      );
    }
    picker.value = progress.textContent = "";
    notice(refusals.join("\n"));
    await refresh();
  }

  const filter = h("input", { type: "search", placeholder: "Filter", "aria-label": "Filter", oninput: drawList });
  const picker = h("input", { type: "file", multiple: "", hidden: "", onchange: upload });
  const progress = h("div", { role: "status", class: "hint" });
  const list = h("div", { class: "list" });
  const detail = h("div", { class: "card", id: "detail" });
  const tools = h("div", { class: "bar" }, filter, button("Upload", () => picker.click(), { class: "primary" }), picker);
  return {
    element: h("section", { class: "split" }, h("div", { class: "card" }, tools, progress, list), detail),
    enter: refresh,
  };
}
