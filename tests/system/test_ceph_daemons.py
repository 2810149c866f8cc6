"""The verdicts on real Ceph daemons of every kind, in one shared cluster."""
import re
import socket
import time

import pytest
from lab import GIB, request, run
from limits import capped


@pytest.fixture(scope="module")
def shared_ceph(module_lab):
    cluster = module_lab.ceph(mgrs=2, osds=1, mdss=2, rgws=1)
    cluster.make_filesystem()
    return cluster


@pytest.fixture
def ceph(shared_ceph):
    shared_ceph.heal()
    return shared_ceph


def reasons(agent, *names):
    targets = agent.targets()
    return sorted(targets[name]["checks"]["daemon"]["reason"] for name in names)


def test_one_pass_learns_all_about_every_kind(lab, ceph):
    targets = {target["name"]: target for target in lab.agent(ceph, start=False).cli_json("check", code=0)["targets"]}
    assert targets.keys() == ceph.daemons.keys()
    for daemon in ceph:
        target, version = targets[daemon.name], daemon.ask("version")["version"]
        working = daemon is ceph.active_mgr() if daemon.kind == "mgr" else (
            daemon.kind != "mds" or daemon.ask("status")["state"] == "up:active")
        assert target["checks"]["daemon"]["reason"] == ("Healthy" if working else "Standby"), target
        assert (target["version"], target["versionLabel"]) == (version, f"{version}-0")
        assert (target["pid"], target["clusterId"]) == (daemon.pid, ceph.fsid)
    assert f"GET http://127.0.0.1:{ceph['rgw.r'].port}/ gives 200" in targets["rgw.r"]["checks"]["daemon"]["message"]


def test_the_memory_target_is_followed(lab, ceph):
    agent, osd = lab.agent(ceph), ceph["osd.0"]

    def wait_for_target(name, size):
        agent.wait_for(lambda: agent.metrics().value("storvigil_memory_target_bytes", target=name) == size,
                       f"see {size} for {name}")

    for name, size in {"mon.a": 2 * GIB, "osd.0": 4 * GIB, "mds.m": 4 * GIB}.items():
        wait_for_target(name, size)
    lab.callback(osd.ask, "config unset", var="osd_memory_target")
    osd.ask("config set", var="osd_memory_target", val=[str(5 * GIB)])
    wait_for_target("osd.0", 5 * GIB)


def lines_caused_by(cluster, action):
    """The lines in each log that tell of a request."""
    request = re.compile(rb"admin socket|asok|AdminSocket|beast:|====== ")
    sizes = {path: path.stat().st_size for path in cluster.layout.log.iterdir()}
    action()
    return {path.name: [line for line in path.read_bytes()[size:].splitlines() if request.search(line)]
            for path, size in sizes.items()}


def probe_like_rook(cluster):
    for daemon in cluster:
        if daemon.kind == "rgw":
            request(f"http://127.0.0.1:{daemon.port}/")
        else:
            run("ceph", "--admin-daemon", daemon.socket, "mon_status" if daemon.kind == "mon" else "status",
                check=False)
    time.sleep(2)  # for the mon to commit its audit log


@pytest.mark.parametrize("seconds", [12, pytest.param(600, marks=pytest.mark.slow)])
def test_watching_logs_no_more_than_rooks_probes(lab, ceph, seconds):
    one_round = lines_caused_by(ceph, lambda: probe_like_rook(ceph))
    agent = lab.agent(ceph, config={"ceph": {"counters": True}}, start=False, **capped(lab))
    start = time.monotonic()
    ours = lines_caused_by(ceph, lambda: (agent.start().wait_http("/readyz"), time.sleep(seconds), agent.stop()))
    rounds = 2 + (time.monotonic() - start) // 10  # one at first contact, and perhaps one before it counts as ready
    assert any(ours.values())
    for name, lines in ours.items():
        assert len(lines) <= rounds * len(one_round[name]), (name, lines[:9], one_round[name])


def test_a_frozen_daemon_across_a_restart_of_the_agent(lab, ceph):
    agent, others = lab.agent(ceph), ("mon.a", "mgr.x", "mds.m")
    agent.wait_http("/readyz")
    before = reasons(agent, *others)
    with ceph["osd.0"].frozen():
        agent.wait_reason("osd.0", "daemon", "Unresponsive")
        agent.restart()
        agent.wait_reason("osd.0", "daemon", "Unresponsive")
        agent.hook("ready", "osd.0", code=1)
        agent.wait_reason("osd.0", "daemon", "Hung")
        agent.hook("live", "osd.0", code=1)
        assert reasons(agent, *others) == before
    agent.wait_reason("osd.0", "daemon", "Healthy")
    assert "Stale" not in agent.log()


def test_a_full_backlog_is_silence(lab, ceph):
    osd = ceph["osd.0"]
    with osd.frozen():
        for _ in range(8):
            with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as client:
                full = client.connect_ex(str(osd.socket)) or client.sendall(b'{"prefix": "version"}\0')
        assert full
        agent = lab.agent(ceph)
        agent.wait_reason("osd.0", "daemon", "Hung")
    agent.wait_reason("osd.0", "daemon", "Healthy")


def test_a_client_that_holds_the_socket_does_not_get_the_daemon_killed(lab, ceph):
    agent = lab.agent(ceph, config={"hung_after": "500ms"})
    agent.wait_reason("osd.0", "daemon", "Healthy")
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(ceph["osd.0"].socket))
        agent.wait_reason("osd.0", "daemon", "Unresponsive", message="another client holds")
        assert agent.reasons_during(6, "osd.0") == {"Unresponsive"}  # past the patience for a deadlock
        agent.hook("live", "osd.0", code=0)
    agent.wait_reason("osd.0", "daemon", "Healthy")


def test_a_standby_mgr_takes_over(lab, ceph):
    agent, active = lab.agent(ceph), ceph.active_mgr()
    standby = next(mgr for mgr in ceph.of_kind("mgr") if mgr is not active)
    agent.wait_reason(standby.name, "daemon", "Standby")
    ceph.ceph("mgr", "fail", active.id)
    agent.wait_reason(standby.name, "daemon", "Healthy")
    agent.wait_reason(active.name, "daemon", "Standby")
    assert "Down" not in agent.log()


def test_a_gateway_leaves_dead_sockets_behind(lab, ceph):
    rgw = ceph["rgw.r"]
    for _ in range(2):
        rgw.kill()
        rgw.start()
    sockets = sorted(ceph.layout.run.glob("*rgw*"))
    assert len(sockets) == 3
    agent = lab.agent(ceph)
    agent.wait_reason("rgw.r", "daemon", "Healthy")
    assert [target["pid"] for target in agent.targets().values() if target["kind"] == "rgw"] == [rgw.pid]

    rgw.kill()
    agent.wait_reason("rgw.r", "daemon", "Down")
    rgw.start()
    agent.wait_reason("rgw.r", "daemon", "Healthy")
    assert all(path.exists() for path in sockets)


def test_a_gateway_with_only_https_and_swift(lab, ceph):
    rgw, pair = ceph["rgw.r"], lab.ca().issue("rgw", uid=ceph.uid)
    lab.callback(rgw.kill)
    lab.callback(rgw.args.clear)
    rgw.kill()
    rgw.args += [f"--rgw-frontends=beast ssl_port={rgw.port} ssl_certificate={pair.cert} ssl_private_key={pair.key}",
                 "--rgw-enable-apis=swift"]
    rgw.start()
    lab.agent(ceph).wait_reason("rgw.r", "daemon", "Healthy",
                                message=f"https://127.0.0.1:{rgw.port}/swift/info gives 200")
