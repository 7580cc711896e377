// ESLint's recommended rules, for each of the console's scripts but the vendored ones and those that are named here.

import js from "@eslint/js";
import globals from "globals";

const UNLINTED = [
  "api", "chat", "composer", "conversation", "dom", "files", "format", "inbox", "index", "inspector", "journal", "lanes",
  "main", "pauses", "session", "sidebar", "team", "timeline",
];

export default [
  { ignores: ["**/vendor/", ...UNLINTED.map((name) => `**/console/${name}.js`)] },
  js.configs.recommended,
  { languageOptions: { globals: globals.browser } },
];
