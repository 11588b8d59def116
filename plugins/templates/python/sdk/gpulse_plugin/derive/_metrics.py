"""Instruments, attributes and events."""

from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from typing import Literal, TypedDict, Unpack, cast

from wit_world.imports import events, metrics, types

from .._host import HostError, Value, ask, lower_pairs
from ._table import Row


class Attributes:
    """What tells one series of a metric from another. Build one wherever you need it: the host hears of it once.

    A value of `None` is left out. With a `row`, the series end when that row leaves its table.
    """

    __slots__ = ("_key", "_pairs", "_row")

    def __init__(self, pairs: Mapping[str, Value | None] | None = None, *, row: Row | None = None) -> None:
        self._pairs, self._row = dict(pairs or ()), row
        # With the types, since 1, 1.0 and True are equal here and not to the host.
        values = self._pairs.values()
        self._key: Hashable = (row and row.id, *self._pairs, *values, *map(type, values))

    def plus(self, pairs: Mapping[str, Value | None]) -> "Attributes":
        """A copy with more attributes."""
        return Attributes({**self._pairs, **pairs}, row=self._row)


class Recorder:
    """Interns attribute sets and gathers a tick's records, so that they cross to the host in one call."""

    def __init__(self) -> None:
        # The host's ids for the sets used since the last release, and for those used only before it.
        self.used: dict[Hashable, int] = {}
        self.unused: dict[Hashable, int] = {}
        self.kept = 0
        self.records: list[tuple[int, int, float]] = []

    def id(self, attributes: Attributes) -> int | None:
        """`None` if the host refuses the set, which it counts and logs."""
        key, row = attributes._key, attributes._row
        id = self.used.get(key)
        if id is None:
            id = self.unused.pop(key, None)
            if id is None:
                try:
                    id = ask(metrics.intern, lower_pairs(attributes._pairs.items()), row.id if row else None)
                except HostError:
                    return None
            self.used[key] = id
        return id

    def flush(self, full: bool) -> None:
        if self.records:
            metrics.record(*map(list, zip(*self.records)))
            self.records.clear()
        if full or len(self.used) + len(self.unused) > self.kept * 1.25 + 64:
            if self.unused:
                metrics.release(list(self.unused.values()))
            self.used, self.unused, self.kept = {}, self.used, len(self.used)


recorder = Recorder()


class Options(TypedDict, total=False):
    """What any instrument takes. `metrics.declare` in the WIT explains each."""

    unit: str
    description: str
    integer: bool
    verbatim: bool
    internal: bool
    expire: float


class Instrument:
    def _declare(self, name: str, kind: str, options: Options, *more: tuple[str, Value | None]) -> None:
        self._id = ask(metrics.declare, name, kind, lower_pairs([*cast(dict[str, Value], options).items(), *more]))

    def _record(self, attributes: Attributes, value: float | None) -> None:
        if value is not None and (id := recorder.id(attributes)) is not None:
            recorder.records.append((self._id, id, float(value)))

    def end(self, attributes: Attributes) -> None:
        """Ends the series. Its final value is exported once more."""
        if (id := recorder.id(attributes)) is not None:
            metrics.end(self._id, id)

    @property
    def owned(self) -> bool:
        """Whether this plugin owns the metric's name, rather than one with a higher priority."""
        return metrics.owned(self._id)


class Gauge(Instrument):
    """A value that holds for one tick."""

    def __init__(self, name: str, **options: Unpack[Options]) -> None:
        self._declare(name, "gauge", options)

    def set(self, attributes: Attributes, value: float | None) -> None:
        """With `None`, or without a call in this tick, the series is absent."""
        self._record(attributes, value)


class Level(Gauge):
    """An amount that makes sense to add up, such as memory in use: an up-down counter that is set like a gauge."""

    def __init__(self, name: str, **options: Unpack[Options]) -> None:
        self._declare(name, "up-down-counter", options, ("input", "total"))


class Counter(Instrument):
    """A sum of increments, which the host keeps."""

    def __init__(self, name: str, **options: Unpack[Options]) -> None:
        self._declare(name, "counter", options)

    def add(self, attributes: Attributes, value: float | None) -> None:
        """Adding 0 makes the series appear; `None` does nothing."""
        self._record(attributes, value)


class UpDownCounter(Counter):
    """A counter whose increments can be negative."""

    def __init__(self, name: str, **options: Unpack[Options]) -> None:
        self._declare(name, "up-down-counter", options)


class Total(Instrument):
    """A counter that follows a source's running total across its resets. It starts at zero, unless `from_source`."""

    def __init__(self, name: str, *, from_source: bool = False, **options: Unpack[Options]) -> None:
        self._declare(name, "counter", options, ("input", "total"), ("from-source", from_source))

    def follow(self, attributes: Attributes, total: float | None) -> None:
        """With `None`, or without a call in this tick, the series is absent."""
        self._record(attributes, total)


class Histogram(Instrument):
    """A distribution with inclusive upper `bounds`, which the host keeps."""

    def __init__(self, name: str, bounds: Iterable[float], **options: Unpack[Options]) -> None:
        self._declare(name, "histogram", options, *(("bound", float(bound)) for bound in bounds))

    def observe(self, attributes: Attributes, value: float | None) -> None:
        """`None` does nothing."""
        self._record(attributes, value)


def emit(name: str, severity: Literal["debug", "info", "warn", "error"], message: str, attributes: Attributes) -> None:
    """Emits an event, which is exported as an OTLP log record. The host counts and logs one that it refuses."""
    with suppress(HostError):
        ask(events.emit, name, types.Severity[severity.upper()], str(message), lower_pairs(attributes._pairs.items()))
