// Who is on a GPU: its processes, the pods and jobs that hold it, and how long each has been idle.

import { byName, points, sum, total } from "./data.js";
import { duration, joined } from "./format.js";
import { NODE } from "./names.js";

/** @import {Attributes, Data} from "./data.js" */
/** @import {Gpu} from "./gpus.js" */

/** A shorter pause, in seconds, is part of ordinary work. */
const SHORTEST_IDLENESS = 10;
/** Processes and allocations are listed up to ten samples apart, so an idle clock can start this many samples late. */
const LATE_SAMPLES = 12;

/** The pod, job, container or user in a series' attributes; empty if it names none. A fault lists several with commas.
 * @param {Attributes} it */
export function owner(it) {
  const pod = it["k8s.pod.name"] && [it["k8s.namespace.name"], it["k8s.pod.name"]].filter(Boolean).join("/");
  const job = it["slurm.job.id"] && `job ${it["slurm.job.id"]}`;
  const ids = it["container.id"]?.split(",").map((id) => id.slice(0, 12));
  const user = it["user.name"] ?? it["process.owner"] ?? it["user.id"];
  return joined(pod, job, !pod && !job && ids && `container ${ids.join()}`, user);
}

/** The pod or job alone. @param {Attributes} it */
export const tenant = (it) => it["k8s.pod.name"] ?? it["slurm.job.id"];

/** @param {string[]} names */
const distinct = (names) => [...new Set(names)].filter(Boolean).sort(byName);

/** The processes on a GPU, the largest first. `where` selects a process's own series. @param {Gpu} gpu */
export function processes(gpu) {
  const memory = gpu.points(NODE.processMemory);
  const busy = gpu.points(NODE.processUtilization, { "hw.gpu.task": "general" });
  // A mapper can have merged the processes of an owner.
  const keyOf = (/** @type {Attributes} */ it) => it["process.pid"] ?? owner(it);
  const found = new Map([...busy, ...memory].map(({ attributes: it }) => [keyOf(it), it]));
  const infos = new Map(points(gpu.data, NODE.processInfo).map(({ attributes: it }) => [it["process.pid"], it]));
  const all = [...found].map(([key, attributes]) => {
    const own = (/** @type {typeof memory} */ all) =>
      sum(all.filter((point) => keyOf(point.attributes) === key).map((point) => point.value));
    const where = attributes["process.pid"] === undefined ? attributes : { "process.pid": key };
    return { key, where, attributes: { ...infos.get(key), ...attributes }, memory: own(memory), busy: own(busy) };
  });
  return all.sort((a, b) => (b.memory ?? 0) - (a.memory ?? 0));
}

/** The owners of a GPU's processes, and the pods and jobs that hold it. @param {Gpu} gpu @param {Attributes} where */
function presentHolders(gpu, where = {}) {
  const isThere = (/** @type {Attributes} */ it) => Object.keys(where).every((key) => it[key] === where[key]);
  const running = processes(gpu).map((process) => process.attributes);
  const allocated = gpu.points(NODE.holderIdleDuration).map((point) => point.attributes);
  const waiting = allocated.filter((it) => tenant(it) && !running.some((other) => tenant(other) === tenant(it)));
  return distinct([...running, ...waiting].filter(isThere).map(owner));
}

/** The owners of the processes that were on a GPU when it last listed any. @param {Gpu} gpu */
function lastHolders(gpu) {
  const age = (/** @type {import("./data.js").Track} */ { values }) =>
    values.length - values.findLastIndex((value) => value !== null);
  const [latest] = gpu.tracks(NODE.processCount).sort((a, b) => age(a) - age(b));
  const tracks = gpu.tracks(NODE.processMemory).filter((track) => latest && age(track) === age(latest));
  const infos = gpu.data.tracks.filter((track) => track.name === NODE.processInfo).map((track) => track.attributes);
  const info = (/** @type {Attributes} */ it) => infos.find((other) => other["process.pid"] === it["process.pid"]);
  return distinct(tracks.map(({ attributes: it }) => owner({ ...info(it), ...it })));
}

/** Whom a fault hits, as the end of a sentence. A GPU that is lost or hung lists no process, so the fault itself says.
 * @param {Gpu} gpu @param {Attributes[]} faults */
export function heldBy(gpu, faults) {
  const isListed = gpu.points(NODE.processCount).length > 0;
  const named = distinct(faults.map(owner));
  const present = presentHolders(gpu);
  if (isListed && present.length > 0) return `held by ${present.join(", ")}`;
  const earlier = [named, present, isListed ? [] : lastHolders(gpu)].find((names) => names.length > 0);
  if (earlier) return `${isListed ? "last held" : "held"} by ${earlier.join(", ")}`;
  return isListed && gpu.points(NODE.processCount)[0].value === 0 ? "held by nobody" : "holder unknown";
}

/** An idle time in words. One that reaches back to the agent's start may have begun long before.
 * @param {Data} data @param {number} seconds */
function idleTime(data, seconds) {
  const slack = Math.max(2, LATE_SAMPLES * (total(data, "gpulse.sample.interval") ?? 1));
  const isOpen = data.sampled_for !== null && seconds >= data.sampled_for - slack;
  return (isOpen ? "at least " : "") + duration(seconds);
}

/** Each holder that has been idle for a while, the longest first. With `isWhole` its GPU or partition is idle too, and
 * not busy with another holder's work. @param {Gpu[]} gpus */
export function idleAllocations(gpus) {
  const all = gpus.flatMap((gpu) => {
    const place = (/** @type {Attributes} */ it) => ({ "gpu.partition.index": it["gpu.partition.index"] });
    const holders = gpu.points(NODE.holderIdleDuration);
    // What no scheduler has handed out is held by its processes.
    const devices = gpu.points(NODE.idleDuration);
    const unscheduled = devices.filter((it) => gpu.points(NODE.holderIdleDuration, place(it.attributes)).length === 0);
    return [...holders, ...unscheduled].map(({ attributes: it, value }) => {
      const where = it["gpu.partition.index"] === undefined ? {} : place(it);
      return {
        gpu,
        attributes: it,
        device: joined(gpu.label, it["gpu.partition.shape"]),
        holder: owner(it) || presentHolders(gpu, where).join(", "),
        seconds: value,
        time: idleTime(gpu.data, value),
        isWhole: (gpu.points(NODE.idleDuration, place(it))[0]?.value ?? 0) > 0,
        isFlagged: gpu.points(NODE.idleFlag, place(it))[0]?.value === 1,
      };
    });
  });
  return all.filter((it) => it.isFlagged || it.seconds >= SHORTEST_IDLENESS).sort((a, b) => b.seconds - a.seconds);
}

/** For how long a whole GPU has been idle, if that is worth saying. @param {Gpu} gpu */
export function idleGpu(gpu) {
  const whole = { "gpu.partition.index": undefined };
  const seconds = gpu.points(NODE.idleDuration, whole)[0]?.value ?? 0;
  const isFlagged = gpu.points(NODE.idleFlag, whole)[0]?.value === 1;
  return isFlagged || seconds >= SHORTEST_IDLENESS ? { time: idleTime(gpu.data, seconds), isFlagged } : undefined;
}
