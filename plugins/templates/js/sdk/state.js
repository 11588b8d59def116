// What a plugin remembers across swaps, traps and restarts.

import { log } from "./log.js";

/** @type {Uint8Array} */
let before = new Uint8Array();
/** @type {object | undefined} */
let kept;

/** @type {(key: string, value: unknown) => unknown} */
function pack(_key, value) {
  if (value instanceof Map) return { $Map: [...value] };
  if (value instanceof Set) return { $Set: [...value] };
  return typeof value === "bigint" ? { $BigInt: String(value) } : value;
}

/** @type {(key: string, value: any) => unknown} */
function unpack(_key, value) {
  if (value?.$Map) return new Map(value.$Map);
  if (value?.$Set) return new Set(value.$Set);
  return value?.$BigInt ? BigInt(value.$BigInt) : value;
}

/**
 * Gives what the last instance kept, or else `fresh`, and saves it after each tick. Call it once, in `start`. It can
 * hold what JSON can, and maps, sets and bigints. The host keeps the totals of counters and histograms itself.
 * @template {object} T
 * @param {T} fresh
 * @returns {T}
 */
export function keep(fresh) {
  if (kept) throw new Error("`keep` can be called once: put everything in one object");
  let state = fresh;
  try {
    if (before.length > 0) {
      const saved = JSON.parse(new TextDecoder().decode(before), unpack);
      if (saved?.constructor !== fresh.constructor) throw new TypeError(`it is no ${fresh.constructor.name}`);
      // A property that this version adds keeps its fresh value.
      state = fresh.constructor === Object ? { ...fresh, ...saved } : saved;
    }
  } catch (error) {
    log.warn(`starting without the saved state: ${error}`);
  }
  return (kept = state);
}

/** @param {Uint8Array} bytes */
export function restore(bytes) {
  before = bytes.slice();
}

export function save() {
  return kept ? new TextEncoder().encode(JSON.stringify(kept, pack)) : new Uint8Array();
}
