"""The verdicts on real Ceph daemons whose cluster is in trouble."""
import os

import pytest
from lab import holds, run, wait_until

QUICK_ELECTIONS = {"global": {"mon_lease": 1, "mon_election_timeout": 1}}


@pytest.fixture(scope="module")
def cluster(module_lab):
    return module_lab.ceph(osds=2, conf={"global": {"osd_op_complaint_time": 1, "osd_pool_default_size": 2}})


def test_an_osd_that_may_not_come_up(lab, cluster):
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


def test_slow_operations(lab, cluster):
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
    """The worker loads an object class that waits for a pipe. An OSD looks at its workers when a peer pings it.

    The wait must come after dlopen(), whose lock every thread needs for its first log line.
    """
    classes, pipe = lab.mkdir("classes"), lab.dir / "pipe"
    os.mkfifo(pipe)
    run("cc", "-shared", "-fPIC", "-xc", "-o", classes / "libcls_lock.so", "-",
        input=f'#include <fcntl.h>\nvoid __cls_init(void) {{ open("{pipe}", O_RDONLY); }}')
    cluster = lab.ceph(osds=2, conf={"global": {"osd_pool_default_size": 2}, "osd": {
        "osd_op_thread_timeout": 2, "osd_heartbeat_interval": 1,
        "osd_class_dir": classes, "osd_open_classes_on_start": "false"}})
    cluster.ceph("osd", "pool", "create", "p", 1)
    run("rados", *cluster.flags, "-p", "p", "put", "object", "/etc/passwd")
    primary = f"osd.{cluster.ceph_json('osd', 'map', 'p', 'object')['acting_primary']}"
    agent = lab.agent(cluster)
    agent.wait_reason(primary, "daemon", "Healthy")
    lab.spawn("rados", *cluster.flags, "-p", "p", "lock", "list", "object")
    agent.wait_reason(primary, "daemon", "StuckWorkers")
    agent.hook("live", primary, code=0)
    os.close(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK))
    agent.wait_reason(primary, "daemon", "Healthy")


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
    for mon in cluster:
        agent.wait_reason(mon.name, "daemon", "Healthy")
