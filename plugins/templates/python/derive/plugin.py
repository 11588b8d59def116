from gpulse_plugin import setting
from gpulse_plugin.derive import Attributes, Counter, Gauge, Table, Tick, derive_plugin


class Plugin:
    """How long each GPU is busy, and how much power it has to spare."""

    threshold = setting.number(50, "A GPU is busy from this many percent of utilization.")

    def __init__(self) -> None:
        self.gpus = Table("gpu")
        self.uuid, self.utilization = self.gpus.text("uuid"), self.gpus.number("utilization")
        self.power, self.limit = self.gpus.number("power"), self.gpus.number("power.limit")
        self.busy = Counter("my_plugin.busy.time", unit="s", description="Time spent busy")
        self.headroom = Gauge("my_plugin.power.headroom", unit="W", description="Power left below the limit")

    def tick(self, tick: Tick) -> None:
        for gpu in self.gpus.rows():
            labels = Attributes({"gpu.uuid": gpu[self.uuid]}, row=gpu)
            if (utilization := gpu[self.utilization]) is not None:
                self.busy.add(labels, tick.observed if utilization >= self.threshold / 100 else 0)
            if (limit := gpu[self.limit]) is not None and (power := gpu[self.power]) is not None:
                self.headroom.set(labels, limit - power)


Deriver = derive_plugin(Plugin, version="0.1.0")
