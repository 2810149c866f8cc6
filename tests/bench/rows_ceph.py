"""Ceph's counters."""
import statistics
import time

from lab import release

from . import Comparison, Figure, cpu_share, row, time_command
from .rows_agent import replay_osds

COUNTERS = {"ceph": {"counters": True}}
COLLECTION_PERIOD = 5


def wait_for_counters(agent, osds):
    agent.wait_for(lambda: len(agent.metrics("/metrics/ceph").find("ceph_osd_numpg")) == osds, "collect the counters")


@row
def counters(bench):
    shares = []
    for config in ({}, COUNTERS):
        agent = bench.agent(config)
        if config:
            wait_for_counters(agent, len(bench.ceph.of_kind("osd")))
        shares.append(cpu_share(agent.pid, 6 * COLLECTION_PERIOD))
        agent.stop()
    theirs = sum(time_command("ceph", "--admin-daemon", daemon.socket, "perf", "dump", kit=release(), runs=5).cpu
                 for daemon in bench.ceph)
    yield Comparison("CPU for one collection of all counters", (shares[1] - shares[0]) * COLLECTION_PERIOD, "s",
                     "`ceph --admin-daemon … perf dump` for each daemon", theirs, 50)


@row
def scrape(bench):
    agent = bench.lab.agent(*replay_osds(bench.lab, bench.ceph["osd.0"], range(100, 160)), config=COUNTERS, fast=False)
    wait_for_counters(agent, 60)
    for what, headers in (("plain", {}), ("gzip", {"Accept-Encoding": "gzip"})):
        times = []
        for _ in range(5):
            # As for Prometheus, each scrape is the first since a collection, so nothing is ready from the last.
            time.sleep(COLLECTION_PERIOD + 1)
            start = time.monotonic()
            assert agent.get("/metrics/ceph", headers=headers).status == 200
            times.append(time.monotonic() - start)
        yield Figure(f"`/metrics/ceph` for 60 replayed OSDs, {what}", statistics.median(times), "s", 0.02)
