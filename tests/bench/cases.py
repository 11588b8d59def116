"""The measurements. Each yields rows of a table: what, the figure, the target, and whether that is met."""

import json
import os
import re
import resource
import statistics
import subprocess
import threading
import time
import urllib.request
from collections.abc import Iterator

from node import TOOLS
from rig import Cost, Rig, measure

Rows = Iterator[tuple[str, str, str, bool | None]]

OPENLIT = "import openlit, sys, time; openlit.init(collect_gpu_stats=True, pricing_json=sys.argv[1]); time.sleep(7200)"
# Ten times the usual speed, in the usual proportion.
FAST = ("--sample-interval", "100ms", "--export-interval", "6s")
# What `--only openlit` has reason to call.
OF_OPENLIT = "UtilizationRates|EncoderUtilization|DecoderUtilization|Temperature|FanSpeed|MemoryInfo|Power|EventSetWait"


def fetch(port: int) -> str:
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics", timeout=10) as reply:
        return str(reply.read().decode())


def show(cost: Cost) -> str:
    return f"{cost.cpu:.2f} ms/s, {cost.pss:.1f} MiB, {sum(cost.calls.values()):.1f} calls/GPU/s"


def peers(rig: Rig) -> Rows:
    (rig.folder / "pricing.json").write_text("{}")
    openlit = [str(TOOLS / "openlit/bin/python"), "-c", OPENLIT, str(rig.folder / "pricing.json")]
    all_smi = [str(TOOLS / "all-smi/bin/all-smi"), "api", "--interval", "1", "--port", "9090"]
    pages: list[str] = []
    done = threading.Event()

    def scrape() -> None:
        while not done.wait(1 - time.time() % 1):
            pages.append(fetch(9090))

    with (
        rig.start(rig.command("run", "--only", "openlit", "--export-interval", "1s"), rig.node()) as first,
        rig.start(openlit, rig.node(), OTEL_METRIC_EXPORT_INTERVAL="1000") as second,
        rig.start(all_smi, rig.node()) as third,
    ):
        second.first_export()
        time.sleep(10)
        threading.Thread(target=scrape, daemon=True).start()
        ours, python, native = measure([first, second, third], 60)
        done.set()
        exports = min(len(first.receiver.arrivals), len(second.receiver.arrivals), len(pages))
        if exports < 55 or pages[-1].count("\nall_smi_gpu_utilization{") != 8:
            raise RuntimeError(f"a collector did not do its job:\n{third.log.read_text()}\n{pages[-1:]}")
    yield "gpulse `--only openlit`, an export a second", show(ours), "", None
    yield "OpenLIT's Python collector, the same", show(python), "", None
    yield "all-smi, a scrape a second", show(native), "", None
    yield "CPU, against OpenLIT", f"1/{python.cpu / ours.cpu:.1f}", "1/8", ours.cpu * 8 <= python.cpu
    yield "CPU, against all-smi", f"1/{native.cpu / ours.cpu:.1f}", "1/2", ours.cpu * 2 <= native.cpu
    yield "Memory, against OpenLIT", f"1/{python.pss / ours.pss:.1f}", "1/3", ours.pss * 3 <= python.pss
    needless = [name for name in ours.calls if not re.search(OF_OPENLIT, name)]
    yield "Calls for columns that no plugin reads", ", ".join(needless) or "none", "none", not needless


def defaults(rig: Rig) -> Rows:
    with rig.start(rig.command("run"), rig.node()) as agent:
        agent.first_export()
        time.sleep(30.5)
        (cost,) = measure([agent], 120)
    calls = sum(cost.calls.values())
    yield "Default plugins, 8 GPUs, 32 processes: CPU", f"{cost.cpu / 10:.3f} % of a core", "0.1 %", cost.cpu < 1
    yield "The same: memory", f"{cost.pss:.1f} MiB", "40 MiB", cost.pss < 40
    yield "The same: driver calls for each GPU", f"{calls:.2f} a second", "3", calls <= 3
    yield "The same: threads and wake-ups", f"{cost.threads}, and {cost.wakeups:.0f} a second", "", None


def number_columns(rig: Rig, count: int) -> list[str]:
    command = rig.command("readings", "--format", "json", "--columns", "gpu")
    printed = subprocess.run(command, env=rig.node().environment, capture_output=True, check=True).stdout
    values = json.loads(printed)["tables"]["gpu"][0]["values"]
    columns = [name for name, value in values.items() if isinstance(value, int | float) and not name.startswith("p")]
    columns += [name for name in values if name.startswith("power")]
    if len(columns) < count:
        raise RuntimeError(f"the fake H100 has only {len(columns)} readings")
    return columns[:count]


def tick(rig: Rig) -> Rows:
    """What twenty more copies of a plugin add to a replay, which has no driver and no waiting in it."""
    columns, seconds = number_columns(rig, 50), []
    for ticks in (100, 1100):
        recording = str(rig.new_folder() / "node.gprec")
        record = rig.command("record", recording, "--sample-interval", "20ms", "--duration", f"{ticks * 20}ms")
        subprocess.run(record, env=rig.node(processes=0).environment, capture_output=True, check=True)
        for copies in (1, 21):
            names = ",".join(f"wide{at}" for at in range(copies))
            flags = ("--plugins", rig.plugins(copies, columns), "--only", names)
            rig.warm(*flags)
            seconds.append(min(cpu_of(rig.command("run", "--replay", recording, *flags)) for _ in range(3)))
    micros = ((seconds[3] - seconds[2]) - (seconds[1] - seconds[0])) / 20 / 1000 * 1e6
    yield "A Rust plugin's tick over 8 GPUs x 50 readings", f"{micros:.0f} µs", "100 µs", micros < 100


def cpu_of(command: list[str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def start(rig: Rig) -> Rows:
    for cache, target in (("warm", 0.3), ("cold", 3)):
        times = []
        for _ in range(5):
            with rig.start(
                rig.command("run", cache=rig.new_folder() if cache == "cold" else None), rig.node()
            ) as agent:
                times.append(agent.first_export())
        figure = f"{statistics.median(times):.2f} s ({min(times):.2f} to {max(times):.2f})"
        yield f"Start to first export, {cache} cache", figure, f"{target} s", statistics.median(times) < target


def growth(rig: Rig) -> Rows:
    columns = number_columns(rig, 5)

    def cost(gpus: int = 8, processes: int = 32, plugins: int = 0) -> Cost:
        names = ",".join(f"wide{at}" for at in range(plugins))
        flags = ("--plugins", rig.plugins(plugins, columns), "--only", names) if plugins else ()
        with rig.start(
            rig.command("run", *FAST, *flags), rig.node(gpus, processes), b"wide" if plugins else b"gpu."
        ) as it:
            it.first_export()
            time.sleep(9)
            return measure([it], 18)[0]

    usual = cost()
    for what, factor, small, large in (
        ("8 to 80 GPUs", 10, usual, cost(gpus=80)),
        ("10 to 100 plugins", 10, cost(plugins=10), cost(plugins=100)),
        ("32 to 3,200 processes", 100, usual, cost(processes=3200)),
    ):
        cpu, memory = large.cpu / small.cpu, large.pss / small.pss
        yield what, f"CPU x{cpu:.1f}, memory x{memory:.1f}", f"x{factor}", max(cpu, memory) <= factor
    rig.close()


def slow_driver(rig: Rig) -> Rows:
    def taken() -> tuple[float, list[float]]:
        page = fetch(9464)
        return time.monotonic(), [
            float(it) for it in re.findall(r"^gpu_utilization_samples_count{.*} (\S+)", page, re.MULTILINE)
        ]

    with rig.start(rig.command("run", "--export-interval", "15s"), rig.node(system="fault.* delay 5")) as agent:
        agent.first_export()
        fetch(9464)
        time.sleep(7)
        begun, before = taken()
        time.sleep(begun + 60 - time.monotonic() - 0.5)
        _, after = taken()
    least = min(last - first for first, last in zip(before, after, strict=True))
    yield "Every driver call slowed to 5 ms", f"{least:.0f} samples of each GPU in 60 s", "60", least >= 60


def cores(rig: Rig) -> Rows:
    allowed, costs = sorted(os.sched_getaffinity(0)), []
    for chosen in (allowed[:1], allowed):
        with rig.start(["taskset", "-c", ",".join(map(str, chosen)), *rig.command("run")], rig.node()) as agent:
            agent.first_export()
            time.sleep(15.5)
            costs += measure([agent], 20)
    one, every = costs
    figure = f"{one.threads} and {every.threads} threads, {one.wakeups:.0f} and {every.wakeups:.0f} wake-ups a second"
    yield f"On 1 core and on {len(allowed)}", figure, "no growth", every.threads <= one.threads


CASES = {case.__name__: case for case in (peers, defaults, tick, start, growth, slow_driver, cores)}
