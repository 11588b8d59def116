// Plugins that rename, relabel or drop series and events on their way out.

import * as mapping from "gpulse:plugin/mapping@1.0.0";
import { liftPairs, lower, mustBeDone, reporting } from "./host.js";
import { describe, load } from "./setting.js";

export { log } from "./log.js";
export { setting } from "./setting.js";

/** @import { Value } from "./host.js" */
/** @import { Declared, ValuesOf } from "./setting.js" */

/** One series or one event. It is good until `rewrite` returns. */
export class Item {
  #item;

  /** @param {mapping.Item} item */
  constructor(item) {
    this.#item = item;
  }

  /** `gauge`, `counter`, `up-down-counter`, `histogram` or `event`. Leave alone a kind that you do not know. */
  get kind() {
    return this.#item.kind();
  }

  /** The plugin that recorded it. */
  get plugin() {
    return this.#item.plugin();
  }

  get unit() {
    return this.#item.unit();
  }

  get name() {
    return this.#item.name();
  }

  set name(name) {
    this.#item.setName(name);
  }

  /** An event's message. Empty for a series. */
  get message() {
    return this.#item.message();
  }

  set message(message) {
    this.#item.setMessage(message);
  }

  /** A copy of the attributes. Reading them needs the grants that the item's plugin has. */
  attributes() {
    return liftPairs(this.#item.attributes());
  }

  /** @type {(key: string) => Value | undefined} */
  get(key) {
    const attributes = this.attributes();
    return Object.hasOwn(attributes, key) ? attributes[key] : undefined;
  }

  /**
   * Adds or replaces an attribute, unless `value` is missing.
   * @type {(key: string, value: Value | undefined | null) => void}
   */
  set(key, value) {
    if (value !== undefined && value !== null) this.#item.setAttribute(key, lower(value));
  }

  /** @param {string} key */
  remove(key) {
    this.#item.removeAttribute(key);
  }

  /** Drops it: no later mapper and no exporter sees it. */
  discard() {
    this.#item.discard();
  }
}

/**
 * Limits the mapper to names that match a pattern, in which `*` stands for any text. Call it in `start`.
 * @param {string[]} patterns
 */
export function select(...patterns) {
  mapping.select(patterns);
}

/**
 * Makes the plugin: `export const mapper = mapPlugin({ ... })`. `start` returns the function that changes one series or
 * event. A series is mapped once, so the answer should depend on nothing else.
 * @template {Declared} S
 * @param {{ version?: string, summary?: string, settings?: S, start(settings: ValuesOf<S>): (item: Item) => void }} plugin
 * @returns {typeof import("gpulse:plugin/mapper@1.0.0")}
 */
export function mapPlugin(plugin) {
  /** @type {(item: Item) => void} */
  let rewrite;
  return {
    describe: reporting((manifest) => describe(plugin, manifest)),
    start: reporting((settings) => {
      rewrite = plugin.start(load(plugin.settings, settings));
      if (typeof rewrite !== "function") throw new TypeError("`start` must return the function that rewrites an item");
    }),
    rewrite: reporting((item) => mustBeDone(rewrite(new Item(item)))),
  };
}
