// The web console, driven in Chromium against three real peers.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { after, afterEach, before, beforeEach, test } from "node:test";
import { Network, launch, picture } from "./harness.js";

const network = new Network();
let browser, page, faults;

const many = (number, write) => Array.from({ length: number }, (_, index) => write(index)).join("");
const CITIES = ["Brest", "Lille", "Lyon", "Nantes", "Paris"];
const JOIN = `for $order in doc("orders.xml@lyon")//order,
    $customer in doc("customers.xml@brest")//customer
where $order/@customer = $customer/@id and $order/total > 990
return <sale city="{ $customer/city }">{ $customer/name, $order/total }</sale>`;

before(async () => {
  await network.start("paris");
  for (const name of ["lyon", "brest"]) await network.start(name, "--join", network.cli("paris", ["invite"]));
  const customer = (n) => `<customer id="c${n}"><name>Customer ${n}</name><city>${CITIES[n % 5]}</city></customer>`;
  const order = (n) => `<order id="o${n}" customer="c${(n * 7) % 3000}"><total>${n % 1000}</total></order>`;
  network.put("brest", "customers.xml", `<customers>${many(3000, customer)}</customers>`);
  network.put("lyon", "orders.xml", `<orders>${many(3000, order)}</orders>`);
  const call = `<axml:call query="doc('orders.xml@lyon')//order[1]" valid="10m"/>`;
  network.put("paris", "shop.xml", `<shop xmlns:axml="urn:axml:1"><name>Quai 7</name><first>${call}</first></shop>`);
  browser = await launch();
});

after(async () => {
  await browser?.close();
  await network.stop();
});

const link = (peer = "paris") => network.cli(peer, ["console", "--no-open"]);

beforeEach(async () => {
  page = await browser.newPage({ viewport: { width: 1180, height: 640 } });
  page.setDefaultTimeout(30_000);
  faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => dialog.accept());
  await page.goto(link());
  await page.getByRole("textbox", { name: "Query" }).waitFor();
});

afterEach(async () => {
  await page.close();
  assert.deepEqual(faults, []);
});

const click = (name, role = "button") => page.getByRole(role, { name, exact: true }).first().click();
const see = (text, within = "main") => page.locator(within).getByText(text).filter({ visible: true }).first().waitFor();

async function run(query) {
  await page.getByRole("textbox", { name: "Query" }).fill(query);
  await page.keyboard.press("Control+Enter");
}

async function openDocument(name) {
  await click("Documents", "link");
  await page.locator(".list").getByText(name, { exact: true }).click();
  await see(name, "#detail h2");
}

test("a query across peers shows as a tree, a table and a plan", async () => {
  await run(JOIN);
  await see(/^27 items · .* from brest, lyon/);
  await page.locator("summary").first().press("Enter");
  await see("Customer 937", "details[open] .leaf");
  await picture(page, "tree");
  await click("Table");
  await page.getByRole("cell").first().waitFor();
  assert.deepEqual(await page.locator("th").allTextContents(), ["#", "@city", "name", "total"]);
  assert.deepEqual(await page.locator("tbody tr:first-child td").allTextContents(), ["1", "Lyon", "Customer 937", "991"]);
  await picture(page, "table");
  await click("Plan");
  await see(/B · .*s$/, "svg");
  await see("the answer · 27 items", "svg");
  await picture(page, "plan");
});

test("an error is underlined where it is", async () => {
  await run('"é€😀" || conut(1)');
  await see("XPST0017");
  assert.match(await page.locator(".cm-lintRange-error").first().textContent(), /^conut/);
  await picture(page, "error");
});

test("documents, element names and functions are completed", async () => {
  const complete = async (typed, option) => {
    await page.keyboard.type(typed);
    await page.getByRole("option", { name: option }).first().click();
  };
  await complete('doc("ord', "orders.xml@lyon");
  await page.keyboard.press("End");
  await complete("//tot", "total");
  await page.keyboard.type(" => string-jo");
  await page.getByRole("option", { name: "string-join" }).waitFor();
  await picture(page, "completion");
  assert.equal(await page.locator(".cm-content").textContent(), 'doc("orders.xml@lyon")//total => string-jo');
});

test("a long answer is paged, and an endless query is cancelled on the peer", async () => {
  await run("1 to 30000");
  await see("30,000 items");
  assert.equal(await page.locator(".leaf").count(), 200);
  await click("Show more");
  await page.locator(".leaf").nth(399).waitFor();
  await run("some $n in 1 to 4000000000 satisfies string($n) = 'x'");
  await click("Network", "link");
  await see("4000000000");
  await click("Query", "link");
  await click("Cancel");
  await see("Cancelled");
  await click("Network", "link");
  await see(/^None\.$/);
});

test("an update waits for consent, and a live answer follows changes", async () => {
  network.put("paris", "notes", "<notes><n>one</n></notes>");
  await run('insert node <n>two</n> into doc("notes")/notes');
  await see("This changes documents");
  assert.equal(network.cli("paris", ["get", "notes"]), "<notes><n>one</n></notes>");
  await click("Apply the update");
  await see("Updated notes");
  await page.getByRole("textbox", { name: "Query" }).fill('doc("notes")//n');
  await click("Live", "checkbox");
  await see("Live · 2 items");
  network.put("paris", "notes", "<notes><n>two</n><n>three</n><n>four</n></notes>");
  await see("Live · 3 items");
  assert.deepEqual((await page.locator(".leaf .text").allTextContents()).sort(), ["four", "three", "two"]);
});

test("a document is browsed by pages, with its calls", async () => {
  await openDocument("orders.xml@lyon");
  await see('"o199"');
  assert.equal(await page.locator("#detail summary").count(), 201);
  await click("Show more");
  await page.locator("summary", { hasText: '"o399"' }).click();
  await see(/^399$/, "details[open] .leaf");
  await page.getByRole("searchbox").fill("SHOP");
  await page.locator(".list").getByText("orders.xml@lyon").waitFor({ state: "detached" });
  await page.getByRole("searchbox").fill("");
  await openDocument("shop.xml@paris");
  await see("lazy call, kept 10m");
  await picture(page, "documents");
  await click("Expanded");
  await see('"o0"');
  network.put("paris", "sum", '<a xmlns:axml="urn:axml:1"><axml:call query="&lt;n>{ 40 + 2 }&lt;/n>" mode="manual"/></a>');
  await click("Query", "link");
  await openDocument("sum@paris");
  await see("manual call, no results yet");
  await click("Activate");
  await see(/^manual call$/);
  await see(/^42$/);
});

test("files are uploaded, compared, restored and deleted", async () => {
  const upload = (name, text) => page.locator("[type=file]").setInputFiles({ name, mimeType: "application/vnd.ms-excel", buffer: Buffer.from(text) });
  await click("Documents", "link");
  await upload("prices.csv", "item,price\ntea,3\n");
  await see("version 1");
  await upload("prices.csv", "item,price\ntea,4\n");
  await see("version 2");
  await click("History");
  await click("Changes");
  await see("4", ".diff .added:not(:nth-child(2))");
  await picture(page, "history");
  await click("Restore");
  await see("version 3");
  assert.equal(network.cli("paris", ["query", 'string(doc("prices.csv")//price)']), "3");
  await upload("broken.xml", "<a><b></a>");
  await see("broken.xml", "#notice");
  await click("Delete");
  await see("Choose a document");
});

test("markup in names, documents and answers stays text", async () => {
  const name = '<img src=x onerror="window.ran=1">&#.xml';
  const script = '<script xmlns="http://www.w3.org/1999/xhtml">window.ran=1</script>';
  network.put("paris", name, `<a><b>&lt;img src=x onerror="window.ran=1"></b>${script}</a>`);
  await openDocument(`${name}@paris`);
  await see("<img src=x", "#detail .tree");
  await click("Query");
  await see("window.ran=1", "#output");
  await click("Table");
  await see("<img src=x", "#output td");
  assert.equal(await page.locator("main img, main script").count(), 0);
  assert.equal(await page.evaluate(() => window.ran), undefined);
});

test("a link works once, and a page of another origin gets nothing", async () => {
  const [url, other] = [link(), await page.context().browser().newPage()];
  await page.goto("about:blank");
  await page.goto(url);
  await see("Type a query");
  assert.doesNotMatch(page.url(), /code/);
  await other.goto(url);
  await other.getByText("not signed in").waitFor();
  await other.close();

  const site = createServer((_, response) => response.end("another site")).listen(0, "127.0.0.1");
  await once(site, "listening");
  await page.goto(`http://127.0.0.1:${site.address().port}`);
  const body = JSON.stringify({ query: 'delete node doc("shop.xml")//name' });
  const post = ([url, body]) => fetch(`${url}/update`, { method: "POST", mode: "no-cors", credentials: "include", body }).catch(() => {});
  await page.evaluate(post, [network.api("paris").url, body]);
  site.close();
  assert.match(network.cli("paris", ["get", "shop.xml"]), /Quai 7/);
});

test("every view fits a narrow, dark window", async () => {
  await page.setViewportSize({ width: 380, height: 700 });
  await page.emulateMedia({ colorScheme: "dark" });
  const fits = async (name) => {
    await picture(page, `narrow-${name}`);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 380, name);
  };
  await run(JOIN);
  await see("27 items");
  await click("Plan");
  await see("the answer");
  await fits("query");
  await openDocument("shop.xml@paris");
  await see("lazy call");
  await fits("documents");
  await click("Network", "link");
  await see("connected");
  await fits("network");
});

test("a replica is made, its owner is seen to go, and a conflict is ended", async () => {
  network.put("brest", "tides", "<tides>first</tides>");
  await openDocument("tides@brest");
  await click("Replicate here");
  await see("Stop replicating");
  await network.kill("brest");
  await click("Network", "link");
  await see("away");
  await see("tides@brest");
  await see("owner away");
  await picture(page, "network");

  network.cli("paris", ["promote", "tides@brest"]);
  network.put("paris", "tides", "<tides>from paris</tides>");
  for (const name of ["paris", "lyon"]) await network.kill(name);
  await network.start("brest");
  network.put("brest", "tides", "<tides>from brest</tides>");
  await network.start("paris");
  await openDocument("tides@paris");
  await click("Compare");
  await see("from brest", ".diff");
  await picture(page, "conflict");
  await page.getByRole("row", { name: "conflict" }).getByRole("button", { name: "Keep this" }).click();
  await see("from brest", "#detail .tree");
  assert.equal(network.cli("paris", ["conflicts", "--json"]), "[]");
});
