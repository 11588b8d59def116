// Settings, which the operator writes in `NAME.toml`.

import { lift, lower, lowerPairs } from "./host.js";

/** @import { Manifest, Settings } from "gpulse:plugin/setup@1.0.0" */
/** @import { Value } from "./host.js" */

/**
 * @template T
 * @typedef {object} Setting
 * @property {(manifest: Manifest, name: string) => void} declare
 * @property {(settings: Settings, name: string) => T} read
 */

/**
 * Declares a setting, given its default or `undefined`, and its description. `env` names a variable that overrides the
 * file, if the operator grants it.
 * @template T
 * @typedef {{
 *   (fallback: undefined, description: string, options: { env?: string, required: true }): Setting<T>,
 *   (fallback: undefined, description: string, options?: { env?: string }): Setting<T | undefined>,
 *   (fallback: T, description: string, options?: { env?: string }): Setting<T>,
 * }} Kind
 */

/** @typedef {Record<string, Setting<unknown>>} Declared */

/**
 * @template {Declared} S
 * @typedef {{ [Name in keyof S]: ReturnType<S[Name]["read"]> }} ValuesOf
 */

/** @type {(name: string, write: (value: any) => Value[], read: (values: any[]) => unknown) => Kind<any>} */
function kind(name, write, read) {
  const isFloat = ["float", "duration", "float-list"].includes(name);
  /** @type {typeof lower} */
  const lowered = (value) => (isFloat ? { tag: "float", val: Number(value) } : lower(value));
  return (/** @type {unknown} */ fallback, /** @type {string} */ description, options = {}) => ({
    declare(manifest, key) {
      const values = fallback === undefined ? [] : write(fallback).map(lowered);
      manifest.setting(key, name, description, values, lowerPairs(options));
    },
    read: (settings, key) => read(settings.get(key).map(lift)),
  });
}

/** @type {(name: string) => Kind<any>} */
const one = (name) => kind(name, Array.of, (values) => values[0]);
/** @type {(name: string) => Kind<any>} */
const many = (name) => kind(name, Array.from, Array.from);

export const setting = {
  /** @type {Kind<string>} */
  text: one("text"),
  /** @type {Kind<boolean>} */
  boolean: one("boolean"),
  /** @type {Kind<number>} */
  integer: one("integer"),
  /** @type {Kind<number>} */
  number: one("float"),
  /** @type {Kind<number>} In seconds. The operator can write "5m". */
  duration: one("duration"),
  /** @type {Kind<string[]>} */
  texts: many("text-list"),
  /** @type {Kind<number[]>} */
  numbers: many("float-list"),
  /** @type {Kind<any>} Any TOML value, tables too. */
  json: kind(
    "json",
    (value) => [JSON.stringify(value)],
    ([json]) => (json === undefined ? undefined : JSON.parse(json)),
  ),
};

/** @type {(plugin: { version?: string, summary?: string, settings?: Declared }, manifest: Manifest) => void} */
export function describe(plugin, manifest) {
  manifest.about(plugin.version ?? "", plugin.summary ?? "");
  for (const [name, declared] of Object.entries(plugin.settings ?? {})) declared.declare(manifest, name);
}

/**
 * @template {Declared} S
 * @param {S | undefined} declared
 * @param {Settings} settings
 */
export function load(declared, settings) {
  const values = Object.entries(declared ?? {}).map(([name, one]) => [name, one.read(settings, name)]);
  return /** @type {ValuesOf<S>} */ (Object.fromEntries(values));
}
