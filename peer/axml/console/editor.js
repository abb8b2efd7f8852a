// The query editor: CodeMirror, with completion by the peer and errors in place.
import { ask } from "./api.js";
import * as cm from "./vendor/codemirror.js";

const KEYWORDS =
  "for let where return group order ascending descending some every satisfies then else declare function variable";

async function complete(context, requestOf) {
  const word = context.matchBefore(/[\p{L}\p{N}_:@.-]*/u);
  const address = context.matchBefore(/(doc|collection)\(\s*["'][^"']*/);
  const before = context.state.sliceDoc(Math.max(0, word.from - 1), word.from);
  const named = /^[\p{L}@]/u.test(word.text) && before !== "$";
  if (!address && !named && before !== "/" && !context.explicit) return null;
  const words = await ask("POST", "/words", { json: requestOf() }).catch(() => null);
  if (!words) return null;
  if (address) {
    const from = address.from + address.text.search(/["']/) + 1;
    return { from, options: words.documents.map((label) => ({ label })), validFor: /^[^"']*$/ };
  }
  const names = words.names.map((label) => ({ label, boost: 1 }));
  const others = [
    ...KEYWORDS.split(" ").map((label) => ({ label })),
    ...words.functions.map(([label, signature]) => ({ label, detail: signature.slice(label.length) })),
  ];
  return { from: word.from, options: before === "/" ? names : names.concat(others), validFor: /^[\p{L}\p{N}_:@.-]*$/u };
}

export function createEditor({ requestOf, run, explain }) {
  const key = (key, action) => ({ key, run: () => (action(), true) });
  const view = new cm.EditorView({
    doc: sessionStorage.getItem("query") ?? "",
    extensions: [
      cm.keymap.of([
        key("Mod-Enter", run),
        key("Shift-Mod-Enter", explain),
        { key: "Tab", run: cm.acceptCompletion },
        ...cm.closeBracketsKeymap,
        ...cm.defaultKeymap,
        ...cm.historyKeymap,
      ]),
      cm.lineNumbers(),
      cm.history(),
      cm.bracketMatching(),
      cm.closeBrackets(),
      cm.StreamLanguage.define(cm.xQuery),
      cm.syntaxHighlighting(cm.classHighlighter),
      cm.autocompletion({ override: [(context) => complete(context, requestOf)], icons: false }),
      cm.placeholder('collection("*@*") ! document-uri()'),
      cm.EditorView.lineWrapping,
      cm.EditorView.contentAttributes.of({ "aria-label": "Query" }),
      cm.EditorView.updateListener.of((update) => {
        if (update.docChanged) sessionStorage.setItem("query", update.state.doc.toString());
      }),
    ],
  });
  const text = () => view.state.doc.toString();
  return {
    element: view.dom,
    text,
    focus: () => view.focus(),
    replace: (insert) => view.dispatch({ changes: { from: 0, to: view.state.doc.length, insert } }),
    /** Underlines the place of a failure, or with none clears the mark. The peer counts in bytes. */
    mark(failure) {
      const bytes = new TextEncoder().encode(text());
      const at = (offset) => new TextDecoder().decode(bytes.subarray(0, offset)).length;
      const place = failure?.span && { from: at(failure.span.start), to: at(failure.span.end) };
      view.dispatch(cm.setDiagnostics(view.state, place ? [{ ...place, severity: "error", message: failure.message }] : []));
    },
  };
}
