// The query view: the editor, and the answer or the plan below it.
import { ask, batches } from "./api.js";
import { button, checkbox, choices, count, duration, empty, guarded, h, show, size } from "./dom.js";
import { createEditor } from "./editor.js";
import { drawPlan } from "./plan.js";
import { asTable, asTrees } from "./results.js";

const PAGE = 200;
/** Items past these limits are counted and not kept. */
const MOST = { items: 20_000, characters: 50_000_000 };
const IS_AN_UPDATE = "XUST0001";

function summary({ bytes_received, peers, calls, stale, missing }) {
  return [
    peers.length > 0 && `${size(bytes_received)} from ${peers.join(", ")}`,
    calls > 0 && count(calls, "call"),
    stale.length > 0 && `may be stale: ${stale.join(", ")}`,
    missing.length > 0 && `lacks ${missing.join(", ")}`,
  ];
}

export function queryView(me) {
  let answer = null;
  let running = null;

  const requestOf = () => ({
    query: editor.text(),
    context: context.value || undefined,
    raw: raw.input.checked,
    partial: partial.input.checked,
  });
  const say = (...parts) => (status.textContent = parts.flat().filter(Boolean).join(" · "));

  /** Runs one piece of work at a time: a new one cancels the last. */
  async function perform(work) {
    running?.abort();
    const own = (running = new AbortController());
    const request = requestOf();
    const started = performance.now();
    cancel.disabled = false;
    editor.mark();
    show(problem);
    say("Running…");
    try {
      await work(request, own.signal, () => duration(performance.now() - started));
    } catch (error) {
      if (running !== own) return;
      say(own.signal.aborted ? "Cancelled" : "Failed");
      if (!own.signal.aborted) complain(error, request);
    } finally {
      own.abort();
      if (running === own) cancel.disabled = true;
    }
  }

  function complain(error, request) {
    if (error.code === IS_AN_UPDATE && error.message.startsWith("a query cannot change")) {
      say("Not run");
      const apply = button("Apply the update", () => update(request), { class: "primary" });
      return show(problem, h("p", { class: "bar" }, "This changes documents.", apply));
    }
    if (request.query === editor.text()) editor.mark(error);
    show(problem, h("pre", { class: "error" }, error.report ?? error.message));
  }

  const update = (json) =>
    perform(async (_, signal, taken) => {
      const { changed } = await ask("POST", "/update", { json, signal });
      say(changed.length ? `Updated ${changed.map((row) => row.name).join(", ")}` : "Nothing changed", taken());
    });

  function draw() {
    if (style.chosen === "Plan") return;
    if (!answer) return show(output, empty("Type a query, and press Ctrl+Enter."));
    const { items, shown, total, done } = answer;
    const more = () => ((answer.shown += PAGE), draw());
    show(
      output,
      items.length ? (style.chosen === "Table" ? asTable : asTrees)(items.slice(0, shown)) : done && empty("No items."),
      items.length > shown && button("Show more", more),
      items.length <= shown && total > items.length && empty("The console keeps no more. `axml query` prints them all."),
    );
  }

  function keep(item) {
    answer.total += 1;
    if (answer.total > answer.items.length + 1 || answer.total > MOST.items || answer.characters > MOST.characters) return;
    answer.items.push(item);
    answer.characters += item.value.length;
  }

  async function stream(request, signal, taken) {
    for await (const batch of batches("/query", request, signal)) {
      const filling = answer.items.length <= answer.shown;
      batch.filter((line) => line.type).forEach(keep);
      const stats = batch.at(-1)?.stats;
      answer.done = Boolean(stats);
      say(count(answer.total, "item"), stats ? [taken(), ...summary(stats)] : "running…");
      if (filling) draw();
    }
  }

  async function watch(request, signal) {
    let trouble = null;
    for await (const batch of batches("/watch", request, signal)) {
      for (const line of batch) {
        if (line.reset) Object.assign(answer, { items: [], total: 0, characters: 0 });
        if (line.op === "add") keep(line);
        if (answer.total > answer.items.length) throw new Error("The answer is too large to keep live in the console.");
        if (line.op === "remove") {
          const index = answer.items.findIndex((item) => item.type === line.type && item.value === line.value);
          answer.items.splice(index, 1);
          answer.total -= 1;
          answer.characters -= line.value.length;
        }
        if (line.away) trouble = `${line.away} is away`;
        if (line.failed) trouble = `not current: ${line.failed.message}`;
        if (line.synced) [answer.done, trouble] = [true, null];
      }
      if (batch.some((line) => line.synced)) draw();
      if (batch.length) say("Live", count(answer.total, "item"), trouble);
    }
    say("The peer ended the watch");
  }

  const run = () =>
    perform((...work) => {
      answer = { items: [], total: 0, characters: 0, shown: PAGE, done: false };
      if (style.chosen === "Plan") style.choose("Tree");
      draw();
      return (live.input.checked ? watch : stream)(...work);
    });

  const explain = () =>
    perform(async (json, signal, taken) => {
      style.choose("Plan");
      show(output);
      const plan = await ask("POST", "/explain", { json, signal, parameters: { format: "json", analyze: true } });
      if (style.chosen === "Plan") show(output, drawPlan(plan, me));
      const sent = plan.nodes.reduce((sum, node) => sum + (node.measured?.bytes ?? 0), 0);
      say(count(plan.nodes.length, "node"), `${size(sent)} on channels`, taken());
    });

  const editor = createEditor({ requestOf, run, explain });
  const context = h("input", { list: "names", placeholder: "none", size: 16 });
  const names = h("datalist", { id: "names" });
  const live = checkbox("Live", () => (live.input.checked ? run() : running?.abort()), "Keep the answer current");
  const raw = checkbox("Raw", undefined, "Show calls instead of their results");
  const partial = checkbox("Partial", undefined, "Answer without the peers that are away");
  const cancel = button("Cancel", () => running.abort(), { disabled: "" });
  // These two do not wait for their work, so that they can start it again.
  const style = choices(["Tree", "Table", "Plan"], (label) => void (label === "Plan" ? explain() : draw()));
  const start = button("Run", () => void run(), { class: "primary", title: "Ctrl+Enter" });
  const status = h("span", { role: "status", class: "hint" });
  const problem = h("div", { role: "alert" });
  const output = h("div", { id: "output" });
  draw();

  const options = [h("label", null, "Context", context), names, live.element, raw.element, partial.element];
  return {
    element: h(
      "section",
      { class: "stack" },
      editor.element,
      h("div", { class: "bar" }, start, cancel, options),
      problem,
      h("div", { class: "card" }, h("div", { class: "bar" }, style.element, status), output),
    ),
    async enter() {
      editor.focus();
      const rows = await ask("GET", "/docs", { parameters: { limit: 1000 } });
      show(names, rows.map(({ name, owner }) => h("option", { value: `${name}@${owner}` })));
    },
    start: guarded((text) => {
      editor.replace(text);
      location.hash = "#query";
      return run();
    }),
  };
}
