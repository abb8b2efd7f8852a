// A document's versions: what each changed, bringing one back, and ending a conflict.
import { ask, request } from "./api.js";
import { badge, button, empty, h, show, size, table } from "./dom.js";

const LONGEST_DIFF = 200_000;

/** Reads no more of a difference than is shown. */
async function difference(name, parameters) {
  const response = await request("GET", "/diff/", { name, parameters });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  while (text.length <= LONGEST_DIFF) {
    const { done, value } = await reader.read();
    if (done) break;
    text += value;
  }
  await reader.cancel();
  const tone = { "+": "added", "-": "removed" };
  const lines = text.slice(0, LONGEST_DIFF).trimEnd().split("\n");
  return [
    h("pre", { class: "diff" }, lines.map((line) => h("div", { class: tone[line[0]] }, line))),
    text.length > LONGEST_DIFF && empty("The rest is left out. `axml diff` prints it all."),
  ];
}

/** `changed` is called after a version was made the latest. */
export async function versions(name, own, changed) {
  const revisions = await ask("GET", "/history/", { name });
  const latest = revisions.find((revision) => revision.state === "latest");
  const conflicted = revisions.some((revision) => revision.state === "conflict");
  const below = h("div");
  const post = (route, parameters) => () => ask("POST", route, { name, parameters }).then(changed);
  const row = ({ version, time, bytes, deleted, state }) => [
    [h("code", null, version), state !== "earlier" && badge(state, state === "conflict" ? "bad" : "good")],
    new Date(time).toLocaleString(),
    deleted ? "deleted" : size(bytes),
    h(
      "div",
      { class: "bar" },
      button(state === "conflict" ? "Compare" : "Changes", async () => {
        show(below, await difference(name, { to: version, from: state === "conflict" && latest.version }));
      }),
      own && conflicted && state !== "earlier" && button("Keep this", post("/resolve/", { keep: version })),
      own && state === "earlier" && !deleted && button("Restore", post("/restore/", { version })),
    ),
  ];
  return [
    conflicted && h("p", null, `Two owners changed this document apart. ${own ? "Keep one version" : "Its owner can keep one version"}; the others stay in the history.`),
    table(["Version", "Written", "Size", ""], revisions.map(row)),
    below,
  ];
}
