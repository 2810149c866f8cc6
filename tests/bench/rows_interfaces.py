"""Every route and command at 1, 20 and 200 targets."""
import collections

from lab import binary

from . import Table, requests_per_second, row, time_command
from .frame import show
from .rows_agent import replay_osds

COUNTS = (1, 20, 200)
OSD = "osd.100"
ROUTES = ("/livez", f"/livez/{OSD}", "/readyz", "/healthz?verbose", "/metrics", "/metrics/ceph", "/v1/status",
          "/v1/events", "/v1/endpoints/ceph", "/")
COMMANDS = (("status",), ("check",), ("check", OSD), ("wait",), ("config",), ("endpoints", "ceph"),
            ("safe-to-stop",), ("reload",), ("maintenance", "off"), ("chown", "--dry-run", OSD))


def _rows(figures, unit):
    return [[f"`{what}`", *(show(value, unit) for value in values)] for what, values in figures]


@row
def interfaces(bench):
    server = bench.lab.ca().issue("server", usages=["server"])
    osds, plain, secure, times = [], *(collections.defaultdict(list) for _ in range(3))
    for count in COUNTS:
        osds += replay_osds(bench.lab, bench.ceph["osd.0"], range(100 + len(osds), 100 + count))
        agent = bench.lab.agent(*osds, fast=False, config={"ceph": {"counters": True, "command": ["true"]}})
        agent.wait_for(lambda: agent.cli("status", code=0) and len(agent.targets()) == count, "see them all")
        agent.wait_for(lambda: len(agent.metrics("/metrics/ceph").find("ceph_osd_numpg")) == count, "collect")
        for command in COMMANDS:
            times[command].append(
                time_command(binary(), *command, "--config", agent.config_file, runs=5, check=False).wall)
        times["fleet", "URL"].append(time_command(binary(), "fleet", agent.url, runs=5).wall)
        for route in ROUTES:
            plain[route] += requests_per_second(agent.url + route, rounds=1, seconds=1)
        agent.reload({"tls": {"cert_file": server.cert, "key_file": server.key}})  # wrk has no client certificate
        for route in ROUTES:
            secure[route] += requests_per_second(agent.url.replace("http:", "https:") + route, rounds=1, seconds=1)
        agent.stop()

    sizes = ["1 target", *map(str, COUNTS[1:])]
    yield Table(["Route", *sizes, *(f"TLS, {count}" for count in COUNTS)],
                _rows(((route, plain[route] + secure[route]) for route in ROUTES), "/s"))
    yield Table(["Command", *sizes], _rows(((" ".join(command), values) for command, values in times.items()), "s"))
