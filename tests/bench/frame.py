"""What a row is given, and what it gives back."""
import dataclasses
import functools

from lab import Layout

ROWS = {}
UNITS = {"s": ((1, "s"), (1e-3, "ms"), (1e-6, "µs")), "B": ((1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")),
         "/s": ((1e3, "k/s"), (1, "/s")), "core": ((1e-2, "% of a core"),), "x": ((1, "x"),), "": ((1, ""),)}


def row(function):
    """Registers a generator of Figures, Comparisons and Tables under the function's name. It takes a Bench."""
    name = function.__name__.replace("_", "-")
    assert name not in ROWS, f"two rows are called {name}"
    ROWS[name] = function
    return function


def show(value, unit):
    scale, name = next((step for step in UNITS[unit] if abs(value) >= step[0]), UNITS[unit][-1])
    number = f"{value / scale:,.0f}" if abs(value / scale) >= 100 else f"{value / scale:.3g}"
    return f"{number} {name}" if unit in ("s", "B") else number + name


def _verdict(met):
    return "met" if met else "**missed**"


@dataclasses.dataclass
class Figure:
    """A measurement by itself, in a unit of UNITS; `at_most` is its target."""
    job: str
    value: float
    unit: str
    at_most: float = None
    beside: str = ""

    def cells(self):
        target = ["", ""] if self.at_most is None else [f"at most {show(self.at_most, self.unit)}",
                                                        _verdict(self.value <= self.at_most)]
        return [self.job, show(self.value, self.unit), self.beside, "", *target]


@dataclasses.dataclass
class Comparison:
    """Ours beside a peer's; `target` is how many times better ours should be. Only for "/s" is more better."""
    job: str
    value: float
    unit: str
    peer: str
    peer_value: float
    target: float = None

    def cells(self):
        better, worse = (self.value, self.peer_value) if self.unit == "/s" else (self.peer_value, self.value)
        ratio = better / worse if worse else float("inf")
        target = ["", ""] if self.target is None else [show(self.target, "x"), _verdict(ratio >= self.target)]
        return [self.job, show(self.value, self.unit), f"{self.peer}: {show(self.peer_value, self.unit)}",
                show(ratio, "x"), *target]


@dataclasses.dataclass
class Table:
    """Figures that are printed apart from the main table."""
    headings: list
    rows: list

    def __str__(self):
        lines = [self.headings, ["---"] * len(self.headings), *self.rows]
        return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


class Bench:
    """`ceph` and `etcd` are one node that rows share, started on first use. `lab` lasts for one row."""

    def __init__(self, shared):
        self._shared, self.lab = shared, None

    @functools.cached_property
    def ceph(self):
        cluster = self._shared.ceph(mons=1, mgrs=1, osds=3, mdss=1, rgws=1, layout=Layout())
        cluster.make_filesystem()
        return cluster

    @functools.cached_property
    def etcd(self):
        return self._shared.etcd()[0]

    def agent(self, config=None, start=True):
        """A fresh agent with default settings, which has discovered the whole node and found it ready."""
        self.ceph.heal()
        self.etcd.cluster.heal()
        agent = self.lab.agent(config={"discover": None, **(config or {})}, fast=False, start=start)
        if start:
            for name in (*self.ceph.daemons, self.etcd.target):
                agent.wait_http(f"/readyz/{name}")
        return agent
