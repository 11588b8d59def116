"""A derive plugin's life: describe, start, then tick and save in turn."""

import pickle
from dataclasses import dataclass
from typing import Any, Protocol

from wit_world.imports import setup, ticks

from .. import log, setting
from .._host import reporting
from ._metrics import recorder

# Tells a pickle from what a version in another language saved.
_STATE_MARK = b"pickle:"


@dataclass(frozen=True)
class Tick:
    """When a tick happens. It is a plugin's only source of time."""

    #: When the readings were taken, in seconds since the Unix epoch. It jumps if the node's clock is set.
    time: float
    #: Whether every opened column was read. Only what gauges hold after a full tick is exported.
    full: bool
    #: Seconds since this plugin's last good tick; 0 on its first since the agent started.
    elapsed: float
    #: `elapsed`, unless the plugin missed a tick in that time, so that what happened is unknown.
    observed: float | None


def wake_every(seconds: float) -> None:
    """Asks for a tick at least this often, even when no column is due."""
    ticks.wake_every(float(seconds))


class Derive(Protocol):
    """A plugin's class. `__init__` opens columns and declares instruments; an exception there refuses the plugin.

    If `__init__` sets `self.state`, that is pickled after each tick, and put back after a swap, a trap or a restart.
    The host keeps the totals of counters and histograms itself.
    """

    def tick(self, tick: Tick, /) -> None:
        """Reads and records. After an exception, nothing of this tick is kept."""


def _restore(plugin: Any, saved: bytes) -> None:
    try:
        if not saved.startswith(_STATE_MARK):
            raise ValueError("it was not saved by Python")
        state = pickle.loads(saved.removeprefix(_STATE_MARK))
        if None not in (state, plugin.state) and type(state) is not type(plugin.state):
            raise TypeError(f"it is a {type(state).__name__}, not a {type(plugin.state).__name__}")
        plugin.state = state
    except Exception as error:  # noqa: BLE001 - unpickling can raise anything
        log.warn(f"starting without the saved state: {error}")


def derive_plugin(plugin: type[Derive], *, version: str = "") -> type:
    """Makes a class the plugin: `Deriver = derive_plugin(Mine)`. The first line of its docstring is its summary."""

    class Deriver:
        running: Any
        saved = b""

        @reporting
        def describe(self, manifest: setup.Manifest) -> None:
            setting._describe(plugin, version, manifest)

        @reporting
        def start(self, settings: setup.Settings, state: bytes) -> None:
            setting._load(plugin, settings)
            Deriver.running = plugin()
            if state and hasattr(Deriver.running, "state"):
                _restore(Deriver.running, state)

        @reporting
        def tick(self, tick: ticks.TickInfo) -> None:
            elapsed, full = tick.elapsed() / 1e9, tick.full()
            Deriver.running.tick(Tick(tick.time() / 1e9, full, elapsed, None if tick.missed() else elapsed))
            recorder.flush(full)
            # Here, since `save` has no way to report an error.
            if hasattr(Deriver.running, "state"):
                Deriver.saved = _STATE_MARK + pickle.dumps(Deriver.running.state)

        def save(self) -> bytes:
            return Deriver.saved

    return Deriver
