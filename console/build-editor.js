// Rebuilds the editor bundle that the binary embeds, with the licence of each package in it.
import { readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const vendor = "../peer/axml/console/vendor";
const { metafile } = await build({
  entryPoints: ["editor-entry.js"],
  outfile: `${vendor}/codemirror.js`,
  banner: { js: "// CodeMirror 6 (MIT; see LICENSES.txt). Generated: run `npm ci && npm run editor` in console/." },
  bundle: true,
  minify: true,
  format: "esm",
  metafile: true,
});

const folders = Object.keys(metafile.inputs).flatMap((file) => file.match(/^node_modules\/(?:@[^/]+\/)?[^/]+/) ?? []);
const licences = [...new Set(folders)].sort().map((folder) => {
  const { name, version } = JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
  return `== ${name} ${version} ==\n\n${readFileSync(`${folder}/LICENSE`, "utf8").trim()}\n`;
});
writeFileSync(`${vendor}/LICENSES.txt`, licences.join("\n"));
