// Signs in, and shows the view that the address names.
import { ask, signIn } from "./api.js";
import { documentsView } from "./documents.js";
import { empty, guarded, notice, show } from "./dom.js";
import { networkView } from "./network.js";
import { queryView } from "./query.js";

const main = document.querySelector("main");

async function start() {
  await signIn();
  const members = await ask("GET", "/members");
  const me = members.find((member) => member.state === "self").name;
  document.querySelector("#peer").textContent = me;
  document.title = `${me} · axml`;

  // A view keeps its state while another is shown.
  const query = queryView(me);
  const views = { query, documents: documentsView(me, query.start), network: networkView() };
  const route = guarded(() => {
    if (location.hash.startsWith("#code=")) return location.reload();
    const name = Object.keys(views).find((name) => location.hash === `#${name}`) ?? "query";
    document.querySelectorAll("nav a").forEach((link) => (link.ariaCurrent = link.hash === `#${name}` ? "page" : null));
    notice();
    show(main, views[name].element);
    return views[name].enter();
  });
  addEventListener("hashchange", route);
  await route();
}

start().catch((error) => {
  const unsigned = error.code === "axml:unauthorized";
  show(main, empty(unsigned ? "This tab is not signed in. Run `axml console` for a new link." : error.message));
  addEventListener("hashchange", () => location.reload());
});
