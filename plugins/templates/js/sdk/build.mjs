// Usage: node sdk/build.mjs WORLD OUTPUT
//
// What `gpulse plugin build` runs. It hands componentize-js the files as they are, so that a stack trace has their
// lines; `jco componentize` would need them bundled.

import { writeFile } from "node:fs/promises";
import { resolve } from "node:path";
import { _addPreopen } from "@bytecodealliance/preview2-shim/filesystem";

const [worldName, output] = process.argv.slice(2);
// The part of componentize-js that reads the WIT is itself WebAssembly, and sees only the folders that it is given.
_addPreopen("/wit", resolve("wit"));
const { componentize } = await import("@bytecodealliance/componentize-js");

try {
  const { component } = await componentize({
    sourcePath: resolve("plugin.js"),
    witPath: "/wit",
    worldName,
    disableFeatures: ["http", "fetch-event"],
  });
  await writeFile(output, component);
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
