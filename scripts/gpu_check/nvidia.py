"""Asks nvidia-smi."""

from __future__ import annotations

import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from .seen import MHZ, MIB, PERCENT, Reading, Seen, parse, pci_address, run


def throttle(column: str, name: str) -> Reading:
    return Reading(f"throttle.{column}", f"clocks_event_reasons.{name}|clocks_throttle_reasons.{name}")


NVIDIA = [
    Reading("index", "index"),
    Reading("uuid", "uuid", None),
    Reading("name", "name", None),
    Reading("serial", "serial", None),
    Reading("driver.version", "driver_version", None),
    Reading("firmware.version", "vbios_version", None),
    Reading("utilization", "utilization.gpu", PERCENT, 0.1),
    *(Reading(f"utilization.{n}", f"utilization.{n}", PERCENT, 0.1) for n in ("memory", "encoder", "decoder", "jpeg")),
    *(Reading(f"memory.{n}", f"memory.{n}", MIB) for n in ("total", "reserved")),
    *(Reading(f"memory.{n}", f"memory.{n}", MIB, 64 * MIB) for n in ("used", "free")),
    Reading("temperature", "temperature.gpu", 1, 2),
    Reading("temperature.memory", "temperature.memory", 1, 2),
    Reading("temperature.margin", "temperature.gpu.tlimit", 1, 2),
    Reading("fan.speed", "fan.speed", PERCENT, 0.05),
    Reading("power", "power.draw", 1, 10),
    Reading("power.limit", "enforced.power.limit"),
    Reading("power.limit.configured", "power.limit"),
    Reading("power.limit.default", "power.default_limit"),
    Reading("power.limit.max", "power.max_limit"),
    *(Reading(f"clock.{n}", f"clocks.current.{n}", MHZ, 100 * MHZ) for n in ("graphics", "sm", "memory")),
    *(Reading(f"clock.{n}.max", f"clocks.max.{n}", MHZ) for n in ("graphics", "memory")),
    throttle("idle", "gpu_idle"),
    throttle("application_clocks", "applications_clocks_setting"),
    throttle("power_cap", "sw_power_cap"),
    throttle("hw_slowdown", "hw_slowdown"),
    throttle("sync_boost", "sync_boost"),
    throttle("sw_thermal", "sw_thermal_slowdown"),
    throttle("hw_thermal", "hw_thermal_slowdown"),
    throttle("power_brake", "hw_power_brake_slowdown"),
    Reading("throttle.time.power", "clocks_event_reasons_counters.sw_power_cap", 1e-6, 1),
    Reading("pcie.generation", "pcie.link.gen.current"),
    Reading("pcie.generation.max", "pcie.link.gen.max"),
    Reading("pcie.width", "pcie.link.width.current"),
    Reading("pcie.width.max", "pcie.link.width.max"),
    Reading("ecc.enabled", "ecc.mode.current"),
    *(Reading(f"ecc.{n}", f"ecc.errors.{n}.volatile.total") for n in ("corrected", "uncorrected")),
    *(Reading(f"ecc.{n}.lifetime", f"ecc.errors.{n}.aggregate.total") for n in ("corrected", "uncorrected")),
    Reading("rows.remapped.corrected", "remapped_rows.correctable"),
    Reading("rows.remapped.uncorrected", "remapped_rows.uncorrectable"),
    Reading("rows.pending", "remapped_rows.pending"),
    Reading("rows.failed", "remapped_rows.failure"),
    Reading("pages.pending", "retired_pages.pending"),
]
# For each profiling reading: the id that `dmon` knows it by, its heading there, and its unit.
GPM = {
    "profile.graphics": (1, "gract", PERCENT),
    "profile.sm": (2, "smutil", PERCENT),
    "profile.occupancy": (3, "smocc", PERCENT),
    "profile.tensor": (5, "mmaact", PERCENT),
    "profile.memory": (10, "dram", PERCENT),
    "profile.fp64": (11, "fp64", PERCENT),
    "profile.fp32": (12, "fp32", PERCENT),
    "profile.fp16": (13, "fp16", PERCENT),
    "profile.pcie.transmit": (20, "pcitx", MIB),
    "profile.pcie.receive": (21, "pcirx", MIB),
}


def poll_nvidia(tool: str, seen: dict[str, Seen]) -> None:
    def query(kind: str, names: list[str]) -> list[list[str]]:
        lines = run(tool, f"--query-{kind}={','.join(names)}", "--format=csv,noheader,nounits").splitlines()
        return [line.split(", ") for line in lines if ", " in line]

    # One field that this release does not know would fail the whole query.
    known = set(re.findall(r'"([\w.]+)"', run(tool, "--help-query-gpu")))
    names = {reading: name for reading in NVIDIA for name in reversed(reading.names.split("|")) if name in known}
    processes = query("compute-apps", ["gpu_bus_id", "pid", "used_gpu_memory"])
    listing = re.split(r"^GPU \d+", run(tool, "-L"), flags=re.MULTILINE)
    for bus, uuid, *texts in query("gpu", ["pci.bus_id", "uuid", *names.values()]):
        gpu = seen.setdefault(pci_address(bus), Seen())
        for at, reading in enumerate(names):
            gpu.add(reading, texts[at])
        gpu.processes.append({int(pid): parse(memory, MIB) for on, pid, memory in processes if on == bus})
        own = "".join(part for part in listing if uuid in part.partition("\n")[0])
        gpu.partitions = {mig: shape for shape, mig in re.findall(r"MIG (\S+) +Device +\d+: \(UUID: (\S+)\)", own)}


@contextmanager
def monitor(*command: str) -> Iterator[list[dict[str, str]]]:
    """Runs a monitor for as long as the block does, and then fills the list with its lines, by heading."""
    rows: list[dict[str, str]] = []
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        with subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL) as process:
            try:
                yield rows
            finally:
                process.terminate()
        output.seek(0)
        lines = output.read().split("\n")[:-1]
    headings = next((line[1:].split() for line in lines if line.startswith("#")), [])
    cells = (line.split() for line in lines if not line.startswith("#"))
    rows += [{name: row[at] for at, name in enumerate(headings)} for row in cells if len(row) >= len(headings) > 0]


@contextmanager
def monitors(tool: str, seen: dict[str, Seen]) -> Iterator[None]:
    """Adds what only `dmon` and `pmon` print. A card or a release that lacks one adds nothing."""
    ids = ",".join(str(number) for number, _, _ in GPM.values())
    with monitor(tool, "dmon", "--gpm-metrics", ids) as devices, monitor(tool, "pmon") as processes:
        yield
    for gpu in seen.values():
        indexes = [f"{it:.0f}" for it in gpu.columns.get(NVIDIA[0], []) if isinstance(it, float)]
        for row in (row for row in devices if row.get("gpu") in indexes):
            for column, (_, heading, scale) in GPM.items():
                if row.get(heading, "-").isdigit():
                    gpu.profile.setdefault(column, []).append(int(row[heading]) * scale)
        for row in (row for row in processes if row.get("gpu") in indexes):
            if row.get("pid", "-").isdigit() and row.get("sm", "-").isdigit():
                gpu.activity.setdefault(int(row["pid"]), []).append(int(row["sm"]) * PERCENT)
