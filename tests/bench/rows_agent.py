"""The agent as a whole, beside what people run today."""
import random
import signal
import time

from lab import as_user, binary, free_port, listening, record, release, run, wait_until

from . import Comparison, Figure, cpu_share, pss, requests_per_second, row, take_turns, time_command
from .frame import show

ROOK_PERIOD = 10
ROOK = "Rook: about 30 s"
NGINX_CONF = """
daemon off; pid {dir}/pid; error_log stderr; worker_processes 1; events {{}}
http {{
    access_log off; keepalive_requests 100000000;
    client_body_temp_path {dir}; proxy_temp_path {dir}; fastcgi_temp_path {dir}; uwsgi_temp_path {dir};
    scgi_temp_path {dir};
    server {{ listen 127.0.0.1:{port}; location / {{ return 200 "ok\\n"; }} }}
}}
"""
# Connects as fast as it can to a socket or a port, sends half a request, and keeps the last 2,000 connections.
CROWD = """
import collections, contextlib, itertools, resource, socket, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
where, held = sys.argv[1], collections.deque(maxlen=2000)
for count in itertools.count():
    held.append(socket.socket(socket.AF_INET if where.isdigit() else socket.AF_UNIX))
    with contextlib.suppress(OSError):
        held[-1].connect(("127.0.0.1", int(where)) if where.isdigit() else where)
        held[-1].send(b"GET /livez HT")
    if count == held.maxlen:
        print("full", flush=True)
"""


def rook_probe(daemon, runs=None):
    if daemon.kind == "rgw":
        return time_command("curl", "--silent", f"http://127.0.0.1:{daemon.port}/", runs=runs)
    return time_command("ceph", "--admin-daemon", daemon.socket, "mon_status" if daemon.kind == "mon" else "status",
                        kit=release(), runs=runs, check=daemon.kind != "mgr")


def start_peer(lab, port, *command):
    peer = lab.spawn(*command)
    peer.wait_for(lambda: listening(port), "listen")
    peer.url = f"http://127.0.0.1:{port}"
    return peer


def start_nginx(lab):
    directory, port = lab.mkdir("nginx"), free_port()
    (directory / "conf").write_text(NGINX_CONF.format(dir=directory, port=port))
    return start_peer(lab, port, "nginx", "-e", "stderr", "-c", directory / "conf")


def start_exporter(lab, name, *flags):
    port = free_port()
    return start_peer(lab, port, f"prometheus-{name}-exporter", f"--web.listen-address=127.0.0.1:{port}", *flags)


@row
def hook(bench):
    agent = bench.agent()
    # `live` also passes when there is no answer, which would be quick and mean nothing.
    agent.hook("ready", "osd.0", code=0)
    ours, theirs = take_turns(
        lambda: time_command(binary("storvigil-probe"), "--socket", agent.socket, "live", "osd.0").wall,
        lambda: rook_probe(bench.ceph["osd.0"]).wall)
    yield Comparison("One liveness hook", ours, "s", "`ceph --admin-daemon … status`", theirs, 150)


@row
def crowd(bench):
    agent, times = bench.agent(), []
    crowds = [bench.lab.spawn("python3", "-c", CROWD, where, wrapper=as_user(1000))
              for where in (agent.socket, str(agent.port))]
    for process in crowds:
        process.wait_for(process.log, "fill a pool")
    for _ in range(500):
        start = time.monotonic()
        result = run(binary("storvigil-probe"), "--socket", agent.socket, "live", "osd.0")
        times.append(time.monotonic() - start)
        assert "Healthy" in result.stdout, result.stderr
    assert all(process.running for process in crowds)
    yield Figure("Root's hook while another user floods both pools, worst of 500", max(times), "s", 0.8)


@row
def idle(bench):
    agent = bench.agent()
    rook = sum(rook_probe(daemon, runs=5).cpu for daemon in bench.ceph) / ROOK_PERIOD
    yield Comparison("Idle CPU, probing every second", cpu_share(agent.pid, 30), "core",
                     "Rook's seven probes every 10 s", rook, 25)
    yield Figure("Idle PSS", pss(agent.pid), "B")


@row
def http(bench):
    agent, nginx = bench.agent(), start_nginx(bench.lab)
    (bench.lab.dir / "blackbox.yaml").write_text("modules: {http: {prober: http}}\n")
    blackbox = start_exporter(bench.lab, "blackbox", f"--config.file={bench.lab.dir}/blackbox.yaml")
    node = start_exporter(bench.lab, "node")

    ours, fixed, healthy = requests_per_second(f"{agent.url}/readyz/osd.0", nginx.url, f"{blackbox.url}/-/healthy")
    yield Comparison("`/readyz/TARGET` under wrk", ours, "/s", "nginx's fixed 200", fixed, 0.9)
    yield Comparison("`/readyz/TARGET` under wrk", ours, "/s", "blackbox_exporter's `/-/healthy`", healthy, 2)
    ours, theirs = requests_per_second(f"{agent.url}/metrics", f"{node.url}/metrics")
    yield Comparison("`/metrics` under wrk", ours, "/s", "node_exporter", theirs, 100)
    yield Comparison("PSS after that load", pss(agent.pid), "B", "blackbox_exporter and node_exporter",
                     pss(blackbox.pid) + pss(node.pid), 4)


def time_to_notice(agent, daemon, fault, path):
    """The fault comes at a random point of the agent's interval."""
    time.sleep(random.random())
    start = time.monotonic()
    fault()
    wait_until(lambda: agent.get(f"{path}/{daemon.name}").status == 503, f"{path} to fail", period=0.001)
    return time.monotonic() - start


def repeat_fault(bench, fault, path):
    agent, osd, times = bench.agent(), bench.ceph["osd.2"], []
    for _ in range(5):
        times.append(time_to_notice(agent, osd, lambda: osd.signal(fault), path))
        if fault == signal.SIGKILL:
            osd.wait()
        bench.ceph.heal()
        agent.wait_http(f"/readyz/{osd.name}")
    return max(times)


@row
def crash(bench):
    yield Figure("A crash reaches `/livez/TARGET`, worst of 5", repeat_fault(bench, signal.SIGKILL, "/livez"), "s",
                 0.1, ROOK)


@row
def freeze(bench):
    yield Figure("A frozen daemon reaches `/readyz/TARGET`, worst of 5",
                 repeat_fault(bench, signal.SIGSTOP, "/readyz"), "s", 1 + 3, ROOK)


@row
def check(bench):
    agent = bench.agent(start=False)
    assert len(agent.cli_json("check", code=0)["targets"]) == 8
    ours, theirs = take_turns(lambda: time_command(binary(), "check", "--config", agent.config_file).wall,
                              lambda: rook_probe(bench.ceph["osd.0"]).wall)
    yield Comparison("`storvigil check`, whole node", ours, "s", "one `ceph --admin-daemon` call", theirs, 3)


def replay_osds(lab, osd, numbers):
    replies, status = record(osd), osd.ask("status")
    del replies["config get osd_data"]
    return [lab.replay(f"ceph-osd.{number}.asok", replies | {"status": status | {"whoami": number}},
                       argv=["ceph-osd", "-f", "--id", str(number)]) for number in numbers]


@row
def scale(bench):
    osds, costs = [], {}
    for count in (0, 20, 200):
        osds += replay_osds(bench.lab, bench.ceph["osd.0"], range(100 + len(osds), 100 + count))
        agent = bench.lab.agent(*osds, fast=False)
        agent.wait_for(lambda: sum(target["ready"] for target in agent.targets().values()) == count, "see them all")
        time.sleep(2)
        before = agent.targets()
        costs[count] = cpu_share(agent.pid, 20), pss(agent.pid, "Pss_Anon")
        late = [name for name, target in agent.targets().items()
                if target["checks"]["daemon"]["since"] != before[name]["checks"]["daemon"]["since"]]
        agent.stop()
    for index, (what, unit) in enumerate((("CPU", "core"), ("Anonymous memory", "B"))):
        few, many = (costs[count][index] - costs[0][index] for count in (20, 200))
        yield Figure(f"{what} above idle, 200 replayed daemons against 20", many / few, "x", 11,
                     f"{show(many, unit)} and {show(few, unit)}")
    yield Figure("Verdicts that changed or went stale among those 200", len(late), "", 0)
