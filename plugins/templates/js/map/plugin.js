import { mapPlugin, select, setting } from "./sdk/map.js";

export const mapper = mapPlugin({
  version: "0.1.0",
  summary: "Gives a team to series that have none.",
  settings: {
    metrics: setting.texts(["gpu.*"], "The names to work on, in which `*` stands for any text."),
    team: setting.text("unassigned", "The value of the `team` attribute."),
  },

  start({ metrics, team }) {
    select(...metrics);
    return (item) => {
      if (item.get("team") === undefined) item.set("team", team);
    };
  },
});
