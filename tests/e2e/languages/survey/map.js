// The twin of map.rs.

import { log, mapPlugin, select, setting } from "./sdk/map.js";

export const mapper = mapPlugin({
  settings: { select: setting.texts([], "The names to map.") },

  start(settings) {
    select(...settings.select);
    log.info("surveying");
    return (item) => {
      if (item.kind === "event") {
        item.message += "!";
      } else if (item.unit === "J" && item.get("gpu") !== 4) {
        item.discard();
      } else {
        item.name += ".mapped";
        item.set("by", item.plugin);
        item.set("card", item.get("gpu"));
        item.remove("gpu");
      }
    };
  },
});
