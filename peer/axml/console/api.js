// Requests to the peer that served this page.

/** A refusal by the peer: `code`, `message`, and perhaps `report` and `span`. */
export class Failure extends Error {
  constructor(error) {
    super(error.message);
    Object.assign(this, error);
  }
}

/** `name` follows the route. Parameters that are undefined or false are left out. */
export async function request(method, route, { name = "", parameters = {}, json, body, headers, signal } = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value !== undefined && value !== false);
  // Relative, so that the console also works below a proxy's prefix.
  const response = await fetch(`..${route}${encodeURIComponent(name)}?${new URLSearchParams(given)}`, {
    method,
    signal,
    cache: "no-store",
    body: json ? JSON.stringify(json) : body,
    headers: { authorization: `Bearer ${sessionStorage.getItem("token")}`, ...headers },
  }).catch((error) => {
    throw signal?.aborted ? error : new Error("The peer does not answer. Is it still running?");
  });
  if (!response.ok) throw new Failure((await response.json()).error);
  return response;
}

export const ask = async (...call) => (await request(...call)).json();

/** The JSON lines of an answer, in the batches in which they arrive. A failure midway is thrown. */
export async function* batches(route, json, signal) {
  const response = await request("POST", route, { json, signal, headers: { accept: "application/x-ndjson" } });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = chunk.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    const batch = lines.filter(Boolean).map((line) => JSON.parse(line));
    const failure = batch.at(-1)?.error && batch.pop().error;
    yield batch;
    if (failure) throw new Failure(failure);
  }
}

/** Trades the code in the link for the token, which lasts as long as this tab. */
export async function signIn() {
  const code = new URLSearchParams(location.hash.slice(1)).get("code");
  if (!code) return;
  history.replaceState(null, "", "#query");
  sessionStorage.setItem("token", (await ask("DELETE", "/sign-in/", { name: code })).token);
}

/** Any text as an XQuery string literal. */
export const literal = (text) => `"${text.replaceAll("&", "&amp;").replaceAll('"', "&quot;")}"`;
