"""What a vendor's tool has said."""

from __future__ import annotations

import subprocess
from dataclasses import dataclass, field
from typing import Union

Value = Union[float, str]  # noqa: UP007 - evaluated at run time, and RHEL 9 has Python 3.9
MIB, MHZ, PERCENT = 2.0**20, 1e6, 0.01
WORDS = {"Active": 1.0, "Not Active": 0.0, "Enabled": 1.0, "Disabled": 0.0, "Yes": 1.0, "No": 0.0}


class CannotCheckError(Exception):
    """A program is missing or failed, so there is nothing to compare."""


@dataclass(frozen=True)
class Reading:
    """A column of gpulse's, and the names that the vendor's tool may have for it."""

    column: str
    names: str
    scale: float | None = 1.0  # None for text
    tolerance: float = 0.0


@dataclass
class Seen:
    """What the vendor's tool said of one GPU: a value, or None, from each round."""

    columns: dict[Reading, list[Value | None]] = field(default_factory=dict)
    processes: list[dict[int, Value | None]] = field(default_factory=list)
    partitions: dict[str, str] = field(default_factory=dict)
    # From the tool's monitors, which print once a second: profiling readings by column, and utilization by PID.
    profile: dict[str, list[float]] = field(default_factory=dict)
    activity: dict[int, list[float]] = field(default_factory=dict)

    def add(self, reading: Reading, text: str) -> None:
        self.columns.setdefault(reading, []).append(parse(text, reading.scale))


def run(*command: str) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=120, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CannotCheckError(f"{command[0]} cannot be run: {error}") from error
    if done.returncode != 0:
        raise CannotCheckError(f"{command[0]} exited with {done.returncode}: {(done.stdout + done.stderr).strip()}")
    return done.stdout


def parse(text: str, scale: float | None) -> Value | None:
    if text.startswith("[") or text in ("N/A", ""):
        return None
    if scale is None:
        return text
    try:
        return WORDS[text] if text in WORDS else float(text) * scale
    except ValueError:
        return text


def pci_address(text: str) -> str:
    domain, rest = text.lower().split(":", 1)
    return f"{int(domain, 16):04x}:{rest}"
