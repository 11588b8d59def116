"""Plugins that turn readings, or other plugins' metrics, into metrics and events."""

from ._metrics import Attributes, Counter, Gauge, Histogram, Level, Total, UpDownCounter, emit
from ._plugin import Derive, Tick, derive_plugin, wake_every
from ._table import Column, Row, Rows, Table

__all__ = [
    "Attributes",
    "Column",
    "Counter",
    "Derive",
    "Gauge",
    "Histogram",
    "Level",
    "Row",
    "Rows",
    "Table",
    "Tick",
    "Total",
    "UpDownCounter",
    "derive_plugin",
    "emit",
    "wake_every",
]
