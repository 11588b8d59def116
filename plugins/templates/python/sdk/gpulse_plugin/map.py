"""Plugins that rename, relabel or drop series and events on their way out."""

from typing import Protocol

from wit_world.imports import mapping, setup

from . import setting
from ._host import Value, lift_pairs, lower, reporting


class Item:
    """One series or one event. It is good until `rewrite` returns."""

    def __init__(self, item: mapping.Item) -> None:
        self._item = item

    @property
    def kind(self) -> str:
        """`gauge`, `counter`, `up-down-counter`, `histogram` or `event`. Leave alone a kind that you do not know."""
        return self._item.kind()

    @property
    def plugin(self) -> str:
        """The plugin that recorded it."""
        return self._item.plugin()

    @property
    def unit(self) -> str:
        return self._item.unit()

    @property
    def name(self) -> str:
        return self._item.name()

    @name.setter
    def name(self, name: str) -> None:
        self._item.set_name(str(name))

    @property
    def message(self) -> str:
        """An event's message. Empty for a series."""
        return self._item.message()

    @message.setter
    def message(self, message: str) -> None:
        self._item.set_message(str(message))

    def attributes(self) -> dict[str, Value]:
        """A copy of the attributes. Reading them needs the grants that the item's plugin has."""
        return lift_pairs(self._item.attributes())

    def get(self, key: str) -> Value | None:
        return self.attributes().get(key)

    def set(self, key: str, value: Value | None) -> None:
        """Adds or replaces an attribute, unless `value` is `None`."""
        if value is not None:
            self._item.set_attribute(key, lower(value))

    def remove(self, key: str) -> None:
        self._item.remove_attribute(key)

    def discard(self) -> None:
        """Drops it: no later mapper and no exporter sees it."""
        self._item.discard()


def select(*patterns: str) -> None:
    """Limits the mapper to names that match a pattern, in which `*` stands for any text. Call it in `__init__`."""
    mapping.select(list(patterns))


class Map(Protocol):
    """A mapper's class. An exception in `__init__` refuses the plugin."""

    def rewrite(self, item: Item, /) -> None:
        """Changes one series or event. A series is mapped once, so the answer should depend on nothing else."""


def map_plugin(plugin: type[Map], *, version: str = "") -> type:
    """Makes a class the plugin: `Mapper = map_plugin(Mine)`. The first line of its docstring is its summary."""

    class Mapper:
        running: Map

        @reporting
        def describe(self, manifest: setup.Manifest) -> None:
            setting._describe(plugin, version, manifest)

        @reporting
        def start(self, settings: setup.Settings) -> None:
            setting._load(plugin, settings)
            Mapper.running = plugin()

        @reporting
        def rewrite(self, item: mapping.Item) -> None:
            Mapper.running.rewrite(Item(item))

    return Mapper
