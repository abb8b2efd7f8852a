// A plan, drawn with a lane for each peer. Data flows along the channels from left to right.
import { abridge, badge, count, duration, h, size, svg, table } from "./dom.js";

const BOX = { width: 230, height: 54 };
const STEP = { x: 374, y: 70 };
const MARGIN = { left: 104, lane: 8 };

/** Gives each node its `x` and `y`, and returns the lanes. */
function lay(nodes, inputs) {
  const rank = (node) => (node.rank ??= Math.max(-1, ...inputs(node).map(rank)) + 1);
  let top = 0;
  return [...new Set(nodes.map((node) => node.peer))].sort().map((peer) => {
    const filled = nodes.map(() => 0);
    for (const node of nodes.filter((node) => node.peer === peer)) {
      // Its row stays clear up to its last receiver, so that no channel passes behind a node.
      const receivers = nodes.filter((other) => inputs(other).includes(node));
      const end = Math.max(rank(node) + 1, ...receivers.map(rank));
      const row = Math.max(...filled.slice(node.rank, end));
      filled.fill(row + 1, node.rank, end);
      node.x = MARGIN.left + node.rank * STEP.x;
      node.y = top + MARGIN.lane + row * STEP.y;
    }
    const lane = { peer, top, height: Math.max(...filled) * STEP.y };
    top += lane.height + MARGIN.lane;
    return lane;
  });
}

function channel(from, to) {
  const [x1, y1, x2, y2] = [from.x + BOX.width, from.y + BOX.height / 2, to.x - 2, to.y + BOX.height / 2];
  const bend = x2 - 60;
  const { bytes, microseconds } = from.measured ?? {};
  const label = from.measured ? `${size(bytes)} · ${duration(microseconds / 1000)}` : from.send.channel;
  return [
    svg("path", { class: "channel", d: `M${x1} ${y1}H${bend}C${bend + 35} ${y1} ${x2 - 45} ${y2} ${x2 - 8} ${y2}`, "marker-end": "url(#arrow)" }),
    svg("text", { x: x1 + 6, y: y1 - 7, class: "small" }, label),
  ];
}

/** A node's query without its prolog. */
const gist = (node) => node.query.replace(/^(\s*(declare|xquery)[^\n]*;\s*)*/, "").replace(/\s+/g, " ");

function box(node) {
  const items = node.measured ? count(node.measured.items, "item") : "not run";
  return svg(
    "g",
    { transform: `translate(${node.x} ${node.y})`, class: node.send ? "node" : "node answer" },
    svg("title", null, node.query),
    svg("rect", { ...BOX, rx: 6 }),
    svg("text", { x: 10, y: 21, class: "strong" }, `${node.send ? node.id : `${node.id}, the answer`} · ${items}`),
    svg("text", { x: 10, y: 41, class: "small code" }, abridge(gist(node), 30)),
  );
}

export function drawPlan(plan, me) {
  const nodes = plan.nodes.map((node) => ({ peer: me, receive: [], ...node }));
  const inputs = (node) => nodes.filter((other) => node.receive.includes(other.send?.channel));
  const lanes = lay(nodes, inputs);
  const width = Math.max(...nodes.map((node) => node.x)) + BOX.width + 20;
  const height = lanes.at(-1).top + lanes.at(-1).height;
  const arrow = { id: "arrow", viewBox: "0 0 8 8", refX: 1, refY: 4, markerWidth: 5, markerHeight: 5, orient: "auto" };
  const drawing = svg(
    "svg",
    { class: "plan", height, style: `min-width: ${width}px`, role: "img", "aria-label": "The plan across its peers" },
    svg("marker", arrow, svg("path", { d: "M0 0L8 4L0 8z" })),
    lanes.map(({ peer, top, height }) => [
      svg("rect", { class: "lane", y: top, width: "100%", height, rx: 6 }),
      svg("text", { x: 12, y: top + 40, class: "strong" }, svg("title", null, peer), abridge(peer, 11)),
    ]),
    nodes.map((node) => inputs(node).map((input) => channel(input, node))),
    nodes.map(box),
  );
  const row = (node) => [node.id, node.peer, node.send?.channel ?? "", h("code", { class: "plan-query" }, node.query)];
  return [
    h("div", { class: "scroll", tabindex: 0 }, drawing),
    plan.rules.length > 0 && h("p", null, "Rules:", plan.rules.map((rule) => badge(rule))),
    table(["Node", "Peer", "Sends to", "Query"], nodes.map(row)),
  ];
}
