from gpulse_plugin import setting
from gpulse_plugin.map import Item, map_plugin, select


class Plugin:
    """Gives a team to series that have none."""

    metrics = setting.texts(["gpu.*"], "The names to work on, in which `*` stands for any text.")
    team = setting.text("unassigned", "The value of the `team` attribute.")

    def __init__(self) -> None:
        select(*self.metrics)

    def rewrite(self, item: Item) -> None:
        if item.get("team") is None:
            item.set("team", self.team)


Mapper = map_plugin(Plugin, version="0.1.0")
