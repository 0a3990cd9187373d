import js from "@eslint/js";

export default [
  js.configs.recommended,
  // tsc finds undefined names, across files too.
  { rules: { "no-undef": "off", eqeqeq: "error", "prefer-const": ["error", { destructuring: "all" }] } },
  {
    files: ["page/*.js"],
    languageOptions: { sourceType: "script" },
    rules: {
      "no-unused-vars": ["error", { vars: "local" }],
      // The target's text must never be parsed as markup.
      "no-restricted-properties": ["error", ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property }))],
    },
  },
];
