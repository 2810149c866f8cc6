"""The verdicts on real Ceph daemons."""
import os
import re
import socket
import time

import pytest
from lab import GIB, holds, request, run, wait_until

QUICK_ELECTIONS = {"global": {"mon_lease": 1, "mon_election_timeout": 1}}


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
    agent = lab.agent(ceph, config={"ceph": {"counters": True}}, start=False)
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
    agent = lab.agent(ceph)
    agent.wait_reason("osd.0", "daemon", "Healthy")
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(ceph["osd.0"].socket))
        agent.wait_reason("osd.0", "daemon", "Unresponsive")
        assert agent.reasons_during(4, "osd.0") == {"Unresponsive"}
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


def test_an_osd_that_may_not_come_up(lab):
    cluster = lab.ceph()
    agent, osd = lab.agent(cluster), cluster["osd.0"]
    agent.wait_reason("osd.0", "daemon", "Healthy")
    cluster.ceph("osd", "set", "noup")
    osd.restart(wait=False)
    assert "noup" in agent.wait_reason("osd.0", "daemon", "Starting", message="state is preboot")["message"]
    agent.hook("live", "osd.0", code=0)
    agent.hook("ready", "osd.0", code=1)
    cluster.ceph("osd", "unset", "noup")
    agent.wait_reason("osd.0", "daemon", "Healthy")
    assert "BadReply" not in agent.log()


def test_slow_operations(lab):
    cluster = lab.ceph(osds=2, conf={"global": {"osd_op_complaint_time": 1, "osd_pool_default_size": 2}})
    cluster.ceph("osd", "pool", "create", "p", 1)
    put = ["rados", *cluster.flags, "-p", "p", "put", "object", "/etc/passwd"]
    run(*put)
    primary, replica = cluster.ceph_json("osd", "map", "p", "object")["acting"]
    agent = lab.agent(cluster)
    with cluster[f"osd.{replica}"].frozen():
        lab.spawn(*put)
        agent.wait_reason(f"osd.{primary}", "daemon", "SlowOps", message="1 operation")
        agent.hook("ready", f"osd.{primary}", code=0)
        assert agent.metrics().value("storvigil_ceph_slow_ops", target=f"osd.{primary}") == 1
    agent.wait_reason(f"osd.{primary}", "daemon", "Healthy")


def test_a_stuck_worker(lab):
    """The worker waits for an object class that is a pipe. An OSD looks at its workers when a peer pings it."""
    classes = lab.mkdir("classes")
    os.mkfifo(classes / "libcls_lock.so")
    cluster = lab.ceph(osds=2, conf={"osd": {"osd_op_thread_timeout": 1, "osd_heartbeat_interval": 1,
                                             "osd_class_dir": classes, "osd_open_classes_on_start": "false"}})
    cluster.ceph("osd", "pool", "create", "p", 1)
    primary = f"osd.{cluster.ceph_json('osd', 'map', 'p', 'object')['acting_primary']}"
    agent = lab.agent(cluster, config={"host_interval": "1h"})
    agent.wait_reason(primary, "daemon", "Healthy")
    lab.spawn("rados", *cluster.flags, "-p", "p", "lock", "list", "object")
    agent.wait_reason(primary, "daemon", "StuckWorkers")
    agent.hook("live", primary, code=0)


def test_an_mds_that_cannot_replay_its_journal(lab):
    cluster = lab.ceph(mdss=1)
    mds = cluster.make_filesystem()
    mds.kill()
    with cluster["osd.0"].frozen():
        cluster.ceph("mds", "fail", "m")
        mds.start(wait=False)
        agent = lab.agent(cluster)
        agent.wait_reason("mds.m", "daemon", "Recovering", message="up:replay")
        agent.hook("live", "mds.m", code=0)
        agent.hook("ready", "mds.m", code=1)
    agent.wait_reason("mds.m", "daemon", "Healthy")


def test_mons_lose_their_quorum(lab):
    cluster = lab.ceph(mons=3, osds=0, conf=QUICK_ELECTIONS)
    wait_until(lambda: len(cluster["mon.a"].ask("mon_status")["quorum"]) == 3)
    agent = lab.agent(cluster)
    urls = sorted(f"v2:127.0.0.1:{mon.port}" for mon in cluster)

    def endpoints():
        return agent.get("/v1/endpoints/ceph").json()

    agent.wait_for(lambda: (endpoints()["urls"], endpoints()["stale"]) == (urls, False), "list the mons")
    assert agent.get("/v1/endpoints/ceph?format=rook").text.strip() == ",".join(
        f"{mon.id}=127.0.0.1:{mon.port}" for mon in cluster)
    conf = lab.dir / "minimal.conf"
    conf.write_text(agent.cli("endpoints", "ceph", "--format", "ceph.conf", code=0).stdout)
    assert cluster.fsid in run("ceph", "-c", conf, "--auth-client-required=none", "-s").stdout

    cluster["mon.c"].kill()
    wait_until(lambda: cluster["mon.a"].ask("mon_status")["quorum"] == [0, 1])
    agent.restart()
    agent.wait_reason("mon.a", "daemon", "Healthy", message="2 of 3 mons")
    agent.wait_for(lambda: endpoints()["outOfQuorum"] == ["c"] and not endpoints()["stale"], "miss mon c")
    assert agent.metrics().value("storvigil_ceph_mon_in_quorum", target="mon.a", mon="c") == 0
    since = {member["name"]: member.get("unhealthySince") for member in endpoints()["members"]}
    assert since["c"] and not since["a"]

    cluster["mon.b"].kill()
    agent.wait_reason("mon.a", "daemon", "NoQuorum")
    agent.hook("live", "mon.a", code=0)
    holds(lambda: (endpoints()["urls"], endpoints()["stale"]) == (urls, True), 0.5)
    cluster.heal()
    agent.wait_for(lambda: reasons(agent, *cluster.daemons) == ["Healthy"] * 3, "see the quorum back")
