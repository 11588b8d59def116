// The agent's log.

import { write } from "gpulse:plugin/log@1.0.0";

/** @type {(severity: import("gpulse:plugin/types@1.0.0").Severity) => (...words: unknown[]) => void} */
function writer(severity) {
  return (...words) => write(severity, words.map(String).join(" "));
}

export const log = { debug: writer("debug"), info: writer("info"), warn: writer("warn"), error: writer("error") };
