// Real peers and a real browser, for the console's tests.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

const binary = process.env.AXML ?? fileURLToPath(new URL("../target/debug/axml", import.meta.url));

/** Peers in a temporary folder. They stop by themselves if this process dies. */
export class Network {
  folder = mkdtempSync(join(tmpdir(), "axml-console-"));
  env = { PATH: process.env.PATH, AXML_HOME: join(this.folder, "home") };
  processes = new Map();

  async start(name, ...options) {
    const dir = join(this.folder, name);
    rmSync(join(dir, "api.json"), { force: true });
    const words = ["serve", "--until-stdin-closes", "--log", "error", "--dir", dir, "--name", name, ...options];
    const child = spawn(binary, words, { env: this.env, stdio: ["pipe", "inherit", "inherit"] });
    this.processes.set(name, child);
    while (!existsSync(join(dir, "api.json"))) {
      if (child.exitCode !== null) throw new Error(`${name} did not start`);
      await sleep(20);
    }
  }

  async kill(name) {
    const child = this.processes.get(name);
    this.processes.delete(name);
    if (child.kill("SIGKILL")) await once(child, "exit");
  }

  cli(name, words, input = "") {
    const options = { env: this.env, input, encoding: "utf8", stdio: "pipe" };
    return execFileSync(binary, ["--dir", join(this.folder, name), ...words], options).trim();
  }

  put(peer, name, xml) {
    this.cli(peer, ["put", "-", "--as", name], xml);
  }

  api(name) {
    return JSON.parse(readFileSync(join(this.folder, name, "api.json"), "utf8"));
  }

  async stop() {
    await Promise.all([...this.processes.keys()].map((name) => this.kill(name)));
    rmSync(this.folder, { recursive: true });
  }
}

export function launch() {
  const onPath = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
  const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
  if (!executablePath) throw new Error("install chromium, or set CHROMIUM to a browser's path");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** Saves a picture if SCREENSHOTS names a folder. */
export async function picture(page, name) {
  const folder = process.env.SCREENSHOTS;
  if (!folder) return;
  mkdirSync(folder, { recursive: true });
  await page.screenshot({ path: join(folder, `${name}.png`), fullPage: true });
}
