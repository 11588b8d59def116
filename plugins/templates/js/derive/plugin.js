import { Attributes, Counter, Gauge, Table, derivePlugin, setting } from "./sdk/derive.js";

export const deriver = derivePlugin({
  version: "0.1.0",
  summary: "How long each GPU is busy, and how much power it has to spare.",
  settings: { threshold: setting.number(50, "A GPU is busy from this many percent of utilization.") },

  start({ threshold }) {
    const gpus = new Table("gpu");
    const [uuid, utilization] = [gpus.text("uuid"), gpus.number("utilization")];
    const [power, limit] = [gpus.number("power"), gpus.number("power.limit")];
    const busy = new Counter("my_plugin.busy.time", { unit: "s", description: "Time spent busy" });
    const headroom = new Gauge("my_plugin.power.headroom", { unit: "W", description: "Power left below the limit" });

    return (tick) => {
      for (const gpu of gpus.rows()) {
        const labels = new Attributes({ "gpu.uuid": gpu.get(uuid) }, gpu);
        const [load, drawn, allowed] = [gpu.get(utilization), gpu.get(power), gpu.get(limit)];
        if (load !== undefined) busy.add(labels, load >= threshold / 100 ? tick.observed : 0);
        if (drawn !== undefined && allowed !== undefined) headroom.set(labels, allowed - drawn);
      }
    };
  },
});
