// Instruments, attributes and events.

import * as events from "gpulse:plugin/events@1.0.0";
import * as metrics from "gpulse:plugin/metrics@1.0.0";
import { isRefusal, lowerPairs } from "./host.js";

/** @import { Pairs, Severity } from "gpulse:plugin/types@1.0.0" */
/** @import { Values } from "./host.js" */
/** @import { Row } from "./table.js" */

/**
 * What any instrument takes. `metrics.declare` in the WIT explains each.
 * @typedef {{
 *   unit?: string, description?: string, integer?: boolean, verbatim?: boolean, internal?: boolean, expire?: number
 * }} Options
 */

/** @typedef {(attributes: Attributes, value: number | undefined | null) => void} Recording */

/** What tells one series of a metric from another. Build one wherever you need it: the host hears of it once. */
export class Attributes {
  /**
   * @param {Values} values
   * @param {Row} [row] The series end when this row leaves its table.
   */
  constructor(values = {}, row = undefined) {
    /** @readonly */
    this.values = { ...values };
    /** @readonly */
    this.row = row;
    /** Equal for equal sets. The lengths keep one text from posing as two. */
    this.key = `${row?.id}`;
    for (const name in values) {
      const value = values[name];
      this.key += `,${name.length}:${name}${typeof value === "string" ? value.length : ""}=${value}`;
    }
  }

  /**
   * A copy with more attributes.
   * @param {Values} values
   */
  plus(values) {
    return new Attributes({ ...this.values, ...values }, this.row);
  }
}

/** @type {Map<string, number>} The host's ids for the sets that were used since the last release. */
let used = new Map();
/** @type {Map<string, number>} And for those that were used only before it. */
let unused = new Map();
let kept = 0;
/** @type {{ instruments: number[], sets: number[], values: number[] }} */
let batch = { instruments: [], sets: [], values: [] };

/**
 * `undefined` if the host refuses the set, which it counts and logs.
 * @param {Attributes} attributes
 */
function idOf({ key, values, row }) {
  let id = used.get(key);
  if (id !== undefined) return id;
  try {
    id = unused.get(key) ?? metrics.intern(lowerPairs(values), row?.id);
  } catch (error) {
    if (isRefusal(error)) return undefined;
    throw error;
  }
  unused.delete(key);
  used.set(key, id);
  return id;
}

/**
 * Hands the tick's records to the host in one call, and releases the sets that have gone out of use.
 * @param {boolean} full
 */
export function flush(full) {
  if (batch.values.length > 0) {
    metrics.record(new Uint32Array(batch.instruments), new Uint32Array(batch.sets), new Float64Array(batch.values));
    batch = { instruments: [], sets: [], values: [] };
  }
  if (full || used.size + unused.size > kept * 1.25 + 64) {
    if (unused.size > 0) metrics.release(Uint32Array.from(unused.values()));
    [used, unused, kept] = [new Map(), used, used.size];
  }
}

class Instrument {
  #id;

  /**
   * @param {string} name
   * @param {string} kind
   * @param {Values} options
   * @param {Pairs} more
   */
  constructor(name, kind, options, more = []) {
    this.#id = metrics.declare(name, kind, [...lowerPairs(options), ...more]);
  }

  /**
   * @protected
   * @type {Recording}
   */
  record(attributes, value) {
    if (value === undefined || value === null) return;
    const set = idOf(attributes);
    if (set === undefined) return;
    batch.instruments.push(this.#id);
    batch.sets.push(set);
    batch.values.push(Number(value));
  }

  /**
   * Ends the series. Its final value is exported once more.
   * @param {Attributes} attributes
   */
  end(attributes) {
    const set = idOf(attributes);
    if (set !== undefined) metrics.end(this.#id, set);
  }

  /** Whether this plugin owns the metric's name, rather than one with a higher priority. */
  get owned() {
    return metrics.owned(this.#id);
  }
}

/** A value that holds for one tick. */
export class Gauge extends Instrument {
  constructor(/** @type {string} */ name, /** @type {Options} */ options = {}) {
    super(name, "gauge", options);
  }

  /** With `undefined`, or without a call in this tick, the series is absent. */
  set = this.record;
}

/** An amount that makes sense to add up, such as memory in use: an up-down counter that is set like a gauge. */
export class Level extends Instrument {
  constructor(/** @type {string} */ name, /** @type {Options} */ options = {}) {
    super(name, "up-down-counter", { ...options, input: "total" });
  }

  set = this.record;
}

/** A sum of increments, which the host keeps. */
export class Counter extends Instrument {
  constructor(/** @type {string} */ name, /** @type {Options} */ options = {}) {
    super(name, "counter", options);
  }

  /** Adding 0 makes the series appear; `undefined` does nothing. */
  add = this.record;
}

/** A counter whose increments can be negative. */
export class UpDownCounter extends Instrument {
  constructor(/** @type {string} */ name, /** @type {Options} */ options = {}) {
    super(name, "up-down-counter", options);
  }

  add = this.record;
}

/** A counter that follows a source's running total across its resets. It starts at zero, unless `fromSource`. */
export class Total extends Instrument {
  /**
   * @param {string} name
   * @param {Options & { fromSource?: boolean }} options
   */
  constructor(name, { fromSource, ...options } = {}) {
    super(name, "counter", { ...options, input: "total", "from-source": fromSource });
  }

  /** With `undefined`, or without a call in this tick, the series is absent. */
  follow = this.record;
}

/** A distribution with inclusive upper `bounds`, which the host keeps. */
export class Histogram extends Instrument {
  constructor(/** @type {string} */ name, /** @type {number[]} */ bounds, /** @type {Options} */ options = {}) {
    /** @type {Pairs} */
    const pairs = bounds.map((val) => ["bound", { tag: "float", val }]);
    super(name, "histogram", options, pairs);
  }

  /** `undefined` does nothing. */
  observe = this.record;
}

/**
 * Emits an event, which is exported as an OTLP log record. The host counts and logs one that it refuses.
 * @type {(name: string, severity: Severity, message: string, attributes?: Attributes) => void}
 */
export function emit(name, severity, message, attributes) {
  try {
    events.emit(name, severity, message, lowerPairs(attributes?.values ?? {}));
  } catch (error) {
    if (!isRefusal(error)) throw error;
  }
}
