"""Asks rocm-smi."""

from __future__ import annotations

import json

from .seen import MIB, PERCENT, CannotCheckError, Reading, Seen, pci_address, run

AMD = [
    Reading("firmware.version", "VBIOS version", None),
    Reading("utilization", "GPU use (%)", PERCENT, 0.1),
    Reading("utilization.memory", "GPU Memory Read/Write Activity (%)|GPU memory use (%)", PERCENT, 0.1),
    Reading("memory.total", "VRAM Total Memory (B)"),
    Reading("memory.used", "VRAM Total Used Memory (B)", 1, 64 * MIB),
    Reading("temperature", "Temperature (Sensor edge) (C)|Temperature (Sensor junction) (C)", 1, 2),
    Reading("temperature.hotspot", "Temperature (Sensor junction) (C)", 1, 2),
    Reading("temperature.memory", "Temperature (Sensor memory) (C)", 1, 2),
    Reading("fan.speed", "Fan speed (%)", PERCENT, 0.05),
    Reading("fan.rpm", "Fan RPM", 1, 100),
    Reading("power", "Current Socket Graphics Package Power (W)|Average Graphics Package Power (W)", 1, 10),
    Reading("power.limit", "Max Graphics Package Power (W)"),
    Reading("pcie.replays", "PCIe Replay Count"),
]
AMD_FLAGS = "--showbus --showuse --showtemp --showpower --showmaxpower --showvbios"
# One of these can fail the whole command on a card that lacks it.
AMD_FURTHER_FLAGS = ["--showmemuse", "--showmeminfo vram", "--showfan", "--showreplaycount"]


def poll_amd(tool: str, seen: dict[str, Seen]) -> None:
    def query(flags: str) -> dict[str, dict[str, str]]:
        lines = [line for line in run(tool, "--json", *flags.split()).splitlines() if line.startswith("{")]
        return {card: values for line in lines for card, values in json.loads(line).items() if card.startswith("card")}

    cards = query(AMD_FLAGS)
    for flags in AMD_FURTHER_FLAGS:
        try:
            further = query(flags)
        except CannotCheckError:
            continue
        for card, values in further.items():
            cards.setdefault(card, {}).update(values)
    # The partitions of a card are listed after it, as further functions of its PCI device.
    for values in (values for values in cards.values() if values.get("PCI Bus", "").endswith(".0")):
        gpu = seen.setdefault(pci_address(values["PCI Bus"]), Seen())
        for reading in AMD:
            texts = [values[name] for name in reading.names.split("|") if values.get(name, "N/A") != "N/A"]
            if texts:
                gpu.add(reading, texts[0])
