"""The measurements. Each yields rows of a table: what, the figure, the target, and whether that is met."""

import json
import os
import re
import resource
import shutil
import statistics
import subprocess
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from node import TOOLS
from rig import Cost, Rig, measure

Rows = Iterator[tuple[str, str, str, bool | None]]

OPENLIT = "import openlit, sys, time; openlit.init(collect_gpu_stats=True, pricing_json=sys.argv[1]); time.sleep(7200)"
# Ten times the usual speed, in the usual proportion.
FAST = ("--sample-interval", "100ms", "--export-interval", "6s")
# For the cases that measure gpulse alone: a driver whose calls cost nothing.
FREE = ""
# What `--only openlit` has reason to call.
OF_OPENLIT = "UtilizationRates|EncoderUtilization|DecoderUtilization|Temperature|FanSpeed|MemoryInfo|Power|EventSetWait"
# Some of an InfiniBand port's counters, and the folder of each.
PORT_ERRORS = dict.fromkeys(
    [
        "symbol_error",
        "link_downed",
        "link_error_recovery",
        "port_rcv_errors",
        "port_rcv_remote_physical_errors",
        "port_xmit_discards",
        "local_link_integrity_errors",
        "excessive_buffer_overrun_errors",
    ],
    "counters",
)


def fetch(port: int) -> str:
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics", timeout=10) as reply:
        return str(reply.read().decode())


def show(cost: Cost) -> str:
    calls = sum(cost.calls.values())
    return f"{cost.cpu:.2f} ms/s ({cost.in_driver:.2f} in the driver), {cost.pss:.1f} MiB, {calls:.2f} calls/GPU/s"


@contextmanager
def scraping(port: int, seconds: float) -> Iterator[list[str]]:
    """Gives the pages, as they are fetched."""
    pages: list[str] = []
    done = threading.Event()

    def scrape() -> None:
        while not done.wait(seconds - time.time() % seconds):
            pages.append(fetch(port))

    threading.Thread(target=scrape, daemon=True).start()
    try:
        yield pages
    finally:
        done.set()


def beside_peers(rig: Rig, interval: int | None, seconds: int) -> list[Cost]:
    """The costs of gpulse, OpenLIT and all-smi, each exporting or scraped at `interval`, or else at its default."""
    (rig.folder / "pricing.json").write_text("{}")
    ours = rig.command("run", "--only", "openlit")
    openlit = [str(TOOLS / "openlit/bin/python"), "-c", OPENLIT, str(rig.folder / "pricing.json")]
    all_smi = [str(TOOLS / "all-smi/bin/all-smi"), "api", "--port", "9090"]
    all_smi += ["--interval", str(interval)] if interval else []
    variables = {"OTEL_METRIC_EXPORT_INTERVAL": str(1000 * interval)} if interval else {}
    with (
        rig.start(ours, rig.node(), b"gpu.", **variables) as first,
        rig.start(openlit, rig.node(), b"gpu.", **variables) as second,
        rig.start(all_smi, rig.node()) as third,
    ):
        second.first_export()
        time.sleep(20)
        with scraping(9090, interval or 60) as pages:
            costs = measure([first, second, third], seconds)
        exports = min(len(first.receiver.arrivals), len(second.receiver.arrivals), len(pages))
        if exports < 0.9 * seconds / (interval or 60) or pages[-1].count("\nall_smi_gpu_utilization{") != 8:
            raise RuntimeError(f"a collector did not do its job:\n{third.log.read_text()}\n{pages[-1:]}")
    return costs


def fraction(what: str, ours: Cost, theirs: Cost, target: int) -> tuple[str, str, str, bool]:
    return f"CPU, against {what}", f"1/{theirs.cpu / ours.cpu:.1f}", f"1/{target}", ours.cpu * target <= theirs.cpu


def peers(rig: Rig) -> Rows:
    ours, python, native = beside_peers(rig, 1, 60)
    yield "gpulse `--only openlit`, an export a second", show(ours), "", None
    yield "OpenLIT's Python collector, the same", show(python), "", None
    yield "all-smi, a scrape a second", show(native), "", None
    yield fraction("OpenLIT", ours, python, 6)
    yield fraction("all-smi", ours, native, 3)
    needless = [name for name in ours.calls if not re.search(OF_OPENLIT, name)]
    yield "Calls for columns that no plugin reads", ", ".join(needless) or "none", "none", not needless


def peers_by_default(rig: Rig) -> Rows:
    ours, python, native = beside_peers(rig, None, 120)
    yield "gpulse `--only openlit`, default intervals", show(ours), "", None
    yield "OpenLIT's Python collector, the same", show(python), "", None
    yield "all-smi, the same, and a scrape a minute", show(native), "", None
    yield fraction("OpenLIT", ours, python, 4)
    yield "Memory of gpulse", f"{ours.pss:.1f} MiB", "20 MiB", ours.pss < 20


def defaults(rig: Rig) -> Rows:
    baseline = [str(rig.baseline), *rig.command("run", "--listen", "127.0.0.1:9466")[1:]]
    subprocess.run([rig.baseline, *rig.command("once", "--demo")[1:]], capture_output=True, check=True)
    with (
        rig.start(rig.command("run"), rig.node()) as first,
        rig.start(rig.beside("--listen", "127.0.0.1:9465"), rig.node()) as second,
        rig.start(baseline, rig.node()) as third,
        rig.start(rig.beside("--listen", "off", "--sample-interval", "10s"), rig.node()) as fourth,
    ):
        for agent in (first, second, third, fourth):
            agent.first_export()
        with scraping(9465, 15):
            time.sleep(30.5)
            ours, scraped, before, sparing = measure([first, second, third, fourth], 120)
    yield "Default plugins, 8 GPUs, 32 processes", show(ours), "", None
    yield "The same, scraped every 15 s", show(scraped), "", None
    yield "The same, with a sample every 10 s and no scrapes", show(sparing), "", None
    yield "The baseline's default plugins", show(before), "", None
    yield "CPU, against the baseline", f"x{ours.cpu / before.cpu:.2f}", "x0.67", ours.cpu * 3 <= before.cpu * 2
    yield "CPU, scraped against not", f"x{scraped.cpu / ours.cpu:.2f}", "x1.5", scraped.cpu <= ours.cpu * 1.5
    yield "Memory", f"{ours.pss:.1f} MiB", "40 MiB", ours.pss < 40
    yield "Threads and wake-ups", f"{ours.threads}, and {ours.wakeups:.0f} a second", "", None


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
        subprocess.run(record, env=rig.node(processes=0, system=FREE).environment, capture_output=True, check=True)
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


def source(rig: Rig) -> Rows:
    """Two agents read 240 files on each sample: one through a source plugin, and one through its InfiniBand collector."""
    columns = number_columns(rig, 30)
    of_ports = [f"errors.{name}" for name in PORT_ERRORS]
    folders = [rig.new_folder() for _ in range(2)]
    files = [folders[0] / f"class/accel/accel{device}/device/{name}" for device in range(8) for name in columns]
    ports = [folders[1] / f"class/infiniband/mlx5_{adapter}/ports/1" for adapter in range(240 // len(PORT_ERRORS))]
    files += [port / kind / name for port in ports for name, kind in PORT_ERRORS.items()]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("1\n")
    sandboxed = rig.plugins(1, columns)
    shutil.copy(rig.guests / "gadget.wasm", sandboxed)
    Path(sandboxed, "gadget.toml").write_text("grants = ['sys:class/accel']\ninputs = ['sys:class/accel/*/device/*']")
    native = rig.plugins(1, of_ports, "table = 'infiniband-port'\nkey = 'device'")
    costs = []
    for folder, plugins, only in zip(folders, (sandboxed, native), ("wide0,gadget", "wide0"), strict=True):
        flags = ("--sys-root", str(folder), "--plugins", plugins, "--only", only)
        with rig.start(rig.command("run", *FAST, *flags), rig.node(0, 0), b"wide0") as agent:
            agent.first_export()
            time.sleep(5)
            costs.append(measure([agent], 30)[0].cpu / 10)
            if fetch(9464).count("\nwide0_") < 200:
                raise RuntimeError(f"the files were not read:\n{agent.log.read_text()}")
    figure = f"{costs[0]:.2f} ms against {costs[1]:.2f} ms, x{costs[0] / costs[1]:.2f}"
    yield "A source plugin's sample of 240 files, against a native one", figure, "x2", costs[0] <= 2 * costs[1]


def start(rig: Rig) -> Rows:
    for cache, target in (("warm", 0.1), ("cold", 3)):
        times = []
        for _ in range(5):
            command = rig.command("run", cache=rig.new_folder() if cache == "cold" else None)
            with rig.start(command, rig.node(system=FREE)) as agent:
                times.append(agent.first_export())
        figure = f"{statistics.median(times):.3f} s ({min(times):.3f} to {max(times):.3f})"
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


CASES = {
    case.__name__: case for case in (peers, peers_by_default, defaults, tick, source, start, growth, slow_driver, cores)
}
