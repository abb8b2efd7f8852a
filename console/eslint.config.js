// Run from the root of the repository, so that it covers the console's own files too.
import js from "@eslint/js";
import globals from "globals";

const markup = ["innerHTML", "outerHTML", "insertAdjacentHTML", "srcdoc"];

export default [
  { ignores: ["**/vendor/", "target/"] },
  js.configs.recommended,
  { files: ["console/**"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
  {
    files: ["peer/axml/console/**"],
    languageOptions: { globals: globals.browser },
    rules: {
      "no-restricted-properties": ["error", ...markup.map((property) => ({ property, message: "Text stays text." }))],
    },
  },
  { rules: { eqeqeq: "error", "no-eval": "error", "prefer-const": "error" } },
];
