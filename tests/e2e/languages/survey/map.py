"""The twin of map.rs."""

from gpulse_plugin import log, setting
from gpulse_plugin.map import Item, map_plugin, select


class Survey:
    select = setting.texts([], "The names to map.")

    def __init__(self) -> None:
        select(*self.select)
        log.info("surveying")

    def rewrite(self, item: Item) -> None:
        if item.kind == "event":
            item.message += "!"
        elif item.unit == "J" and item.get("gpu") != 4:
            item.discard()
        else:
            item.name += ".mapped"
            item.set("by", item.plugin)
            item.set("card", item.get("gpu"))
            item.remove("gpu")


Mapper = map_plugin(Survey)
