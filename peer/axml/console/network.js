// The network view: members, replicas and running queries as this peer sees them, kept current.
import { ask, request } from "./api.js";
import { abridge, badge, button, count, duration, empty, guarded, h, show, size, svg, table } from "./dom.js";

const REFRESH_MS = 2000;
const LISTED = 100;
const TONES = { self: "accent", connected: "good", away: "bad" };

/** This peer is in the middle, with a line to each other member. */
function map({ name, members, replicas }) {
  const others = members.filter((member) => member.state !== "self");
  const crowded = others.length > 12;
  const place = (index) => {
    const angle = (2 * Math.PI * index) / others.length - Math.PI / 7;
    const reach = crowded && index % 2 ? 0.68 : 1;
    return { x: 200 * reach * Math.cos(angle), y: 125 * reach * Math.sin(angle) };
  };
  const spoke = (member, index) => {
    const { x, y } = place(index);
    const time = !crowded && member.state === "connected" && member.round_trip_ms !== null;
    return [
      svg("line", { x2: x, y2: y, class: member.state }),
      time && svg("text", { x: x / 2, y: y / 2 - 10, class: "small" }, duration(member.round_trip_ms), member.relay && ` via ${member.relay}`),
    ];
  };
  const peer = (member, { x, y }) => {
    const held = replicas.filter((replica) => replica.holder === member.name);
    const behind = held.filter((replica) => replica.behind).length;
    const note = member.state === "away" ? "away" : held.length && count(held.length, "replica") + (behind ? `, ${behind} behind` : "");
    const radius = crowded ? 7 : 14;
    return svg(
      "g",
      { transform: `translate(${x} ${y})`, class: member.state },
      svg("circle", { r: radius }),
      svg("text", { y: radius + 19, class: crowded ? "small" : "strong" }, abridge(member.name, 16)),
      !crowded && Boolean(note) && svg("text", { y: radius + 37, class: "small" }, note),
    );
  };
  return svg(
    "svg",
    { class: "map", viewBox: others.length > 2 ? "-280 -150 560 340" : "-280 -100 560 230", role: "img", "aria-label": "The members around this peer" },
    others.map(spoke),
    others.map((member, index) => peer(member, place(index))),
    peer({ name, state: "self" }, { x: 0, y: 0 }),
  );
}

const memberRow = ({ name, state, relay, addresses, bytes_sent, bytes_received }) => [
  name,
  [badge(state, TONES[state]), relay && badge(`via ${relay}`)],
  ...[bytes_sent, bytes_received].map((bytes) => (state === "self" ? "" : size(bytes))),
  h("code", null, addresses.join(" ")),
];

const replicaRow = (away) => ({ space, name, holder, version, behind, error }) => [
  [`${name.name}@${name.owner}`, space === "service" && badge("service")],
  holder,
  version ?? "",
  [behind ? badge(`${count(behind, "version")} behind`, "bad") : away.has(name.owner) ? badge("owner away") : badge("current", "good"), error],
];

export function networkView() {
  const [drawing, members, replicas, queries] = Array.from({ length: 4 }, () => h("div"));
  const card = (title, content) => h("div", { class: "card" }, h("h2", null, title), content);
  const element = h(
    "section",
    { class: "grid" },
    card("Map", drawing),
    card("Members", members),
    card("Replicas", replicas),
    card("Running queries", queries),
  );
  let timer = null;

  const queryRow = ({ id, seconds, query }) => [
    duration(seconds * 1000),
    h("code", null, abridge(query, 200)),
    button("Cancel", () => request("DELETE", "/queries/", { name: id }).finally(refresh), { "data-id": id }),
  ];

  async function refresh() {
    clearTimeout(timer);
    try {
      if (element.isConnected && !document.hidden) draw(...(await Promise.all([ask("GET", "/status"), ask("GET", "/queries")])));
    } finally {
      clearTimeout(timer);
      if (element.isConnected) timer = setTimeout(guarded(refresh), REFRESH_MS);
    }
  }

  function draw(status, running) {
    const focused = document.activeElement;
    const home = [members, replicas, queries].find((part) => part.contains(focused));
    const lagging = status.replicas.toSorted((a, b) => b.behind - a.behind);
    const away = new Set(status.members.filter((member) => member.state === "away").map((member) => member.name));
    const holdings = `${status.name} owns ${count(status.documents, "document")}, in a store of ${size(status.disk_bytes)}.`;
    show(drawing, map(status));
    show(members, table(["Name", "State", "Sent", "Received", "Address"], status.members.map(memberRow)), h("p", { class: "hint" }, holdings));
    show(
      replicas,
      lagging.length ? table(["Of", "Holder", "Version", "Lag"], lagging.slice(0, LISTED).map(replicaRow(away))) : empty("None here, and none of this peer's documents elsewhere."),
      lagging.length > LISTED && empty(`and ${count(lagging.length - LISTED, "other")}`),
    );
    show(queries, running.length ? table(["Time", "Query", ""], running.map(queryRow)) : empty("None."));
    // The keyboard keeps its place.
    (home?.querySelector(`[data-id="${focused.dataset.id}"]`) ?? home?.querySelector(".scroll"))?.focus();
  }

  return { element, enter: refresh };
}
