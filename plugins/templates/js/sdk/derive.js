// Plugins that turn readings, or other plugins' metrics, into metrics and events.
//
// A module's top level runs once, while the plugin is built. Call the host only from `start` on.

import { mustBeDone, reporting } from "./host.js";
import { flush } from "./metrics.js";
import { describe, load } from "./setting.js";
import { restore, save } from "./state.js";

export { wakeEvery } from "gpulse:plugin/ticks@1.0.0";
export { log } from "./log.js";
export { Attributes, Counter, Gauge, Histogram, Level, Total, UpDownCounter, emit } from "./metrics.js";
export { setting } from "./setting.js";
export { keep } from "./state.js";
export { Table } from "./table.js";

/** @import { Declared, ValuesOf } from "./setting.js" */

/**
 * When a tick happens. It is a plugin's only source of time.
 * @typedef {object} Tick
 * @property {number} time When the readings were taken, in seconds since the Unix epoch.
 * @property {boolean} full Whether every opened column was read. Only what gauges hold after a full tick is exported.
 * @property {number} elapsed Seconds since this plugin's last good tick; 0 on its first since the agent started.
 * @property {number | undefined} observed `elapsed`, unless the plugin missed a tick in that time.
 */

/**
 * Makes the plugin: `export const deriver = derivePlugin({ ... })`. `start` opens columns, declares instruments and
 * returns the function that is called on each tick. An exception in `start` refuses the plugin; after one in a tick,
 * nothing of that tick is kept.
 * @template {Declared} S
 * @param {{ version?: string, summary?: string, settings?: S, start(settings: ValuesOf<S>): (tick: Tick) => void }} plugin
 * @returns {typeof import("gpulse:plugin/deriver@1.0.0")}
 */
export function derivePlugin(plugin) {
  /** @type {(tick: Tick) => void} */
  let onTick;
  /** @type {Uint8Array} */
  let saved = new Uint8Array();
  return {
    describe: reporting((manifest) => describe(plugin, manifest)),
    start: reporting((settings, state) => {
      restore(state);
      onTick = plugin.start(load(plugin.settings, settings));
      if (typeof onTick !== "function") throw new TypeError("`start` must return the function to call on each tick");
    }),
    tick: reporting((tick) => {
      const [time, elapsed, full] = [Number(tick.time()) / 1e9, Number(tick.elapsed()) / 1e9, tick.full()];
      mustBeDone(onTick({ time, full, elapsed, observed: tick.missed() ? undefined : elapsed }));
      flush(full);
      // Here, since `save` has no way to report an error.
      saved = save();
    }),
    save: () => saved,
  };
}
