// The parts of CodeMirror that the console uses. `npm run editor` bundles them.
export { autocompletion, acceptCompletion, closeBrackets, closeBracketsKeymap } from "@codemirror/autocomplete";
export { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
export { StreamLanguage, bracketMatching, syntaxHighlighting } from "@codemirror/language";
export { xQuery } from "@codemirror/legacy-modes/mode/xquery";
export { setDiagnostics } from "@codemirror/lint";
export { EditorView, keymap, lineNumbers, placeholder } from "@codemirror/view";
export { classHighlighter } from "@lezer/highlight";
