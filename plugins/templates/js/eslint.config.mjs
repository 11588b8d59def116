import js from "@eslint/js";

const globals = { console: "readonly", process: "readonly", TextDecoder: "readonly", TextEncoder: "readonly" };

export default [js.configs.recommended, { languageOptions: { globals }, rules: { eqeqeq: "error" } }];
