"""Starts collectors on fake nodes, and measures them."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from node import REAL_COSTS, Node, build_driver
from receiver import Receiver
from tree import usage


@dataclass(frozen=True)
class Cost:
    cpu: float  # milliseconds a second
    pss: float  # MiB, the greater of two looks
    threads: int
    wakeups: float  # a second
    calls: dict[str, float]  # for each GPU, a second

    @property
    def in_driver(self) -> float:
        """The milliseconds a second that the calls of eight GPUs were charged."""
        prices = dict(line.removeprefix("cost.").split() for line in REAL_COSTS.splitlines() if line.startswith("cost"))
        return sum(8 * rate * int(prices.get(name, prices["*"])) / 1000 for name, rate in self.calls.items())


@dataclass
class Running:
    process: subprocess.Popen[bytes]
    node: Node
    receiver: Receiver
    started: float
    log: Path

    def first_export(self) -> float:
        """Waits for it, and gives the seconds since the start."""
        if not self.receiver.first.wait(120):
            raise RuntimeError(f"nothing was exported:\n{self.log.read_text()}")
        return self.receiver.arrivals[0] - self.started


def measure(subjects: Sequence[Running], seconds: float) -> list[Cost]:
    before = [(usage(it.process.pid), it.node.calls()) for it in subjects]
    time.sleep(max(0, before[0][0].at + seconds - time.monotonic()))
    costs = []
    for subject, (first, earlier) in zip(subjects, before, strict=True):
        last, calls = usage(subject.process.pid), subject.node.calls()
        span = last.at - first.at
        rates = {
            name: (count - earlier.get(name, 0)) / span / max(subject.node.gpus, 1) for name, count in calls.items()
        }
        cpu, wakeups = (last.cpu - first.cpu) * 1000 / span, (last.wakeups - first.wakeups) / span
        costs.append(Cost(cpu, max(first.pss, last.pss), last.threads, wakeups, {k: v for k, v in rates.items() if v}))
    return costs


class Rig:
    def __init__(self, binary: Path, baseline: Path, guests: Path, folder: Path) -> None:
        # A copy shares no pages with any other gpulse on the machine, which would lower its PSS.
        self.binary = Path(shutil.copy(binary, folder / "gpulse"))
        self.baseline = Path(shutil.copy(baseline, folder / "gpulse-baseline"))
        self.guests = guests
        self.folder = folder
        self.sleepers: list[subprocess.Popen[bytes]] = []
        self.driver = self.new_folder()
        build_driver(self.driver)
        os.sync()

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def node(self, gpus: int = 8, processes: int = 32, system: str = REAL_COSTS) -> Node:
        self.sleepers += [subprocess.Popen(["sleep", "7200"]) for _ in range(processes - len(self.sleepers))]
        return Node(self.driver, self.new_folder(), gpus, [it.pid for it in self.sleepers[:processes]], system)

    def close(self) -> None:
        for sleeper in self.sleepers:
            sleeper.kill()
            sleeper.wait()
        self.sleepers.clear()

    def plugins(self, count: int, columns: list[str], more: str = "") -> str:
        """A folder with `count` copies of the `wide` plugin."""
        folder = self.new_folder()
        for at in range(count):
            shutil.copy(self.guests / "wide.wasm", folder / f"wide{at}.wasm")
            (folder / f"wide{at}.toml").write_text(f"prefix = 'wide{at}'\ncolumns = {columns}\n{more}")
        return str(folder)

    @contextmanager
    def start(
        self, command: Sequence[str | Path], node: Node, wanted: bytes = b"gpu.", **more: str
    ) -> Iterator[Running]:
        receiver, log = Receiver(wanted), node.scenario.with_name("log")
        environment = {**node.environment, "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url, **more}
        started = time.monotonic()
        with (
            log.open("w") as output,
            subprocess.Popen(command, env=environment, stdout=output, stderr=output) as process,
        ):
            try:
                yield Running(process, node, receiver, started, log)
            finally:
                process.kill()
                receiver.shutdown()

    def command(self, verb: str, *flags: str, cache: Path | None = None) -> list[str]:
        return [str(self.binary), verb, "--cache-dir", str(cache or self.folder / "cache"), *flags]

    def beside(self, *flags: str) -> list[str]:
        """The command of a further agent, with copies of its own of the binary and the compile cache."""
        binary = shutil.copy(self.binary, self.new_folder())
        cache = shutil.copytree(self.folder / "cache", self.new_folder() / "cache")
        os.sync()
        return [str(binary), *self.command("run", *flags, cache=Path(cache))[1:]]

    def warm(self, *flags: str) -> None:
        """Fills the compile cache."""
        subprocess.run(self.command("once", "--demo", *flags), capture_output=True, check=True)
