"""What a process and all its descendants cost, as the kernel counts it."""

import os
import re
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Usage:
    at: float
    cpu: float  # seconds, those of ended children included
    pss: float  # MiB
    threads: int
    wakeups: int


def field(text: str, name: str) -> int:
    match = re.search(rf"^{name}:\s+(\d+)", text, re.MULTILINE)
    return int(match[1]) if match else 0


def usage(pid: int) -> Usage:
    cpu, pss, threads, wakeups, pids = 0.0, 0, 0, 0, [pid]
    for member in pids:
        folder = Path(f"/proc/{member}")
        try:
            # The id of a process's CPU clock, which unlike /proc counts nanoseconds.
            cpu += time.clock_gettime(~member << 3 | 2)
            reaped = (folder / "stat").read_text().rpartition(")")[2].split()[13:15]
            cpu += sum(map(int, reaped)) / os.sysconf("SC_CLK_TCK")
            pss += field((folder / "smaps_rollup").read_text(), "Pss")
            for task in (folder / "task").iterdir():
                threads += 1
                wakeups += field((task / "status").read_text(), "voluntary_ctxt_switches")
                pids += children(member, task)
        except OSError as error:
            if member == pid and not folder.exists():
                raise RuntimeError(f"process {pid} has ended") from error
    return Usage(time.monotonic(), cpu, pss / 1024, threads, wakeups)


def children(pid: int, task: Path) -> list[int]:
    if (task / "children").exists():
        return [int(child) for child in (task / "children").read_text().split()]
    if task.name != str(pid):
        return []
    return [int(path.parent.name) for path in Path("/proc").glob("[0-9]*/stat") if parent_in(path) == pid]


def parent_in(stat: Path) -> int | None:
    try:
        return int(stat.read_text().rpartition(")")[2].split()[1])
    except OSError:
        return None
