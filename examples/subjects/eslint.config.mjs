import js from "@eslint/js";
import globals from "globals";

export default [{ ignores: ["python/"] }, js.configs.recommended, { languageOptions: { globals: globals.node } }];
