#!/usr/bin/env python3
"""Stands in for nvidia-smi. It replays the capture named by SMI_CAPTURE, or else asks NVML through NVIDIA's client.

SMI_SCENARIO gives it a scenario of its own, so that it can disagree with gpulse.
"""

import os
import re
import sys
from pathlib import Path


def replayed(capture):
    parts = re.split(r"^#{80}\n", Path(capture).read_text(), flags=re.MULTILINE)

    def section(title):
        return next(parts[at + 1] for at, part in enumerate(parts) if part.startswith(f"# {title}")).strip()

    def table(title):
        head, *rows = (line.split(", ") for line in section(title).splitlines())
        names = [name.split(" [")[0] for name in head]
        return [{names[at]: re.sub(r" (%|W|MiB|MHz|us)$", "", cell) for at, cell in enumerate(row)} for row in rows]

    texts = section("capabilities :: help-query-gpu"), section("capabilities :: list")
    return *texts, table("load :: query-gpu"), table("load :: query-compute-apps")


def live():
    os.environ["FAKE_NVML_SCENARIO"] = os.environ["SMI_SCENARIO"]
    import pynvml as nv

    nv.nvmlInit()
    gpus, apps = [], []
    for index in range(nv.nvmlDeviceGetCount()):
        gpu = nv.nvmlDeviceGetHandleByIndex(index)
        bus = nv.nvmlDeviceGetPciInfo(gpu).busId
        gpus.append(
            {
                "pci.bus_id": bus,
                "index": index,
                "uuid": nv.nvmlDeviceGetUUID(gpu),
                "name": nv.nvmlDeviceGetName(gpu),
                "utilization.gpu": nv.nvmlDeviceGetUtilizationRates(gpu).gpu,
                "memory.used": nv.nvmlDeviceGetMemoryInfo(gpu, nv.nvmlMemory_v2).used >> 20,
                "temperature.gpu": nv.nvmlDeviceGetTemperatureV(gpu, nv.NVML_TEMPERATURE_GPU),
                "power.draw": f"{nv.nvmlDeviceGetPowerUsage(gpu) / 1000:.2f}",
                "fan.speed": "[N/A]",
            }
        )
        for app in nv.nvmlDeviceGetComputeRunningProcesses(gpu):
            apps.append({"gpu_bus_id": bus, "pid": app.pid, "used_gpu_memory": app.usedGpuMemory >> 20})
    listing = "\n".join(f"GPU {at}: {gpu['name']} (UUID: {gpu['uuid']})" for at, gpu in enumerate(gpus))
    return "\n".join(f'"{name}"' for name in gpus[0]), listing, gpus, apps


def monitor(kind):
    """One round of `dmon` or `pmon`, for the first GPU of the scenario, laid out as driver 580 does."""
    text = Path(os.environ["SMI_SCENARIO"]).read_text()
    if kind == "dmon":
        gpm = dict(re.findall(r"^gpu0\.gpm\.(\d+) (\d+)", text, re.MULTILINE))
        print("# gpu    pwr     smutil       fp32      pcirx \n# Idx      W      GPM:%      GPM:%  GPM:MiB/s ")
        print("    0     73          -          -          - \n    0     73", *(gpm[it] for it in ("2", "12", "21")))
    else:
        print("# gpu         pid   type     sm    mem    command \n# Idx           #    C/G      %      %    name ")
        for pid, busy in re.findall(r"^gpu0\.process\d+ (\d+) C \d+ ?(\d*)", text, re.MULTILINE):
            print(f"    0 {pid:>10}     C {busy or '-':>6}      -    python3")


def main():
    if sys.argv[1] in ("dmon", "pmon"):
        return monitor(sys.argv[1]) if "SMI_SCENARIO" in os.environ else None
    fields, listing, gpus, apps = replayed(os.environ["SMI_CAPTURE"]) if "SMI_CAPTURE" in os.environ else live()
    option, _, names = sys.argv[1].partition("=")
    if not names:
        print({"--help-query-gpu": fields, "-L": listing}[option])
        return None
    assert sys.argv[2] == "--format=csv,noheader,nounits"
    for row in {"--query-gpu": gpus, "--query-compute-apps": apps}[option]:
        print(", ".join(str(row[name]) for name in names.split(",")))


main()
