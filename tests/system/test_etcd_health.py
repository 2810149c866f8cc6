"""The daemon check on real etcd members in trouble."""
import pytest
from etcd_tools import (background, checked, delayed, endpoints, follower, health_of, start_deadlockable,
                        use_config_file, wait_condition, wait_endpoints)
from lab import holds, wait_until


@pytest.fixture(scope="module")
def shared_cluster(module_lab):
    return module_lab.etcd(3, metrics=True)


@pytest.fixture
def cluster(shared_cluster):
    return shared_cluster.heal()


def watching(lab, member, config=None, **entry):
    agent = lab.agent(config={"etcd": [member.entry(**entry)], "timeout": "2s", **(config or {})})
    agent.wait_reason(member.target, "daemon", "Healthy")
    return agent


def stays(agent, member, reason, seconds):
    assert agent.reasons_during(seconds, member.target) == {reason}
    agent.hook("live", member.target, code=0)
    agent.hook("ready", member.target, code=1)


def test_a_healthy_member_is_measured(lab, cluster):
    member = cluster.leader()
    agent = watching(lab, member)
    status = member.status()
    wait_until(lambda: agent.metrics().value("storvigil_etcd_db_quota_bytes") == 2 << 30, "the quota")
    metrics = agent.metrics()
    assert [metrics.value(f"storvigil_etcd_{name}") for name in ("is_leader", "raft_term", "db_size_bytes")] == [
        1, status["raftTerm"], status["dbSize"]]
    assert metrics.value("storvigil_etcd_alarm", alarm="NOSPACE") == 0
    assert agent.target(member.target)["version"] == status["version"]
    assert wait_endpoints(agent, cluster)["clusterId"] == f"{status['header']['cluster_id']:x}"
    wait_condition(agent, member, "Ready", "True")
    agent.promtool()
    assert health_of(checked(agent, member, code=0)) == {"m0": True, "m1": True, "m2": True}


@pytest.mark.parametrize("survivor", [follower, lambda cluster: cluster.leader()], ids=["follower", "leader"])
def test_lost_quorum_is_live_and_keeps_the_endpoints(lab, cluster, survivor):
    member = survivor(cluster)
    agent = watching(lab, member)
    wait_endpoints(agent, cluster)
    wait_condition(agent, member, "EtcdEndpointsAvailable", "True")
    for other in set(cluster) - {member}:
        other.kill()
    agent.wait_reason(member.target, "daemon", "NoQuorum")
    stays(agent, member, "NoQuorum", 1)
    assert "Stalled" not in agent.log()
    wait_endpoints(agent, cluster, stale=True)
    assert checked(agent, member, code=1)["membership"]["stale"]
    cluster.heal()
    agent.wait_reason(member.target, "daemon", "Healthy")
    wait_endpoints(agent, cluster)


def test_an_election_changes_no_verdict(lab, cluster):
    member, leader = follower(cluster), cluster.leader()
    agent = watching(lab, member, {"timeout": "20s"})
    since = agent.check(member.target)["since"]
    leader.kill()
    wait_until(lambda: cluster.leader() is not leader, "a new leader")
    assert agent.reasons_during(1, member.target) == {"Healthy"}
    assert agent.check(member.target)["since"] == since
    assert leader.name in wait_condition(agent, member, "EtcdEndpointsAvailable", "False")["message"]
    assert health_of(checked(agent, member, code=0)) == {other.name: other is not leader for other in cluster}


@pytest.mark.parametrize("fault", ["freeze", "restart"])
def test_a_slow_election_is_no_stall(lab, fault):
    """As with k3s's election timeout, a follower names its old leader for longer than a read may take."""
    cluster = lab.etcd(3, flags={"election-timeout": 4000})
    member, leader = follower(cluster), cluster.leader()
    agent = watching(lab, member)
    wait_condition(agent, member, "EtcdEndpointsAvailable", "True")
    if fault == "freeze":
        leader.freeze()
    else:
        leader.kill()
        leader.start(wait=False)
    agent.wait_log("daemon: NoQuorum")
    agent.wait_reason(member.target, "daemon", "Healthy")
    assert "Stalled" not in agent.log()


def test_a_stopped_member_is_unresponsive_then_hung(lab, cluster):
    member = follower(cluster)
    agent = watching(lab, member, {"timeout": "1s", "hung_after": "2s"})
    with member.frozen():
        agent.wait_reason(member.target, "daemon", "Hung")
        assert "Unresponsive" in agent.log()
        agent.hook("live", member.target, code=1)
        assert endpoints(agent)["stale"]
    agent.wait_reason(member.target, "daemon", "Healthy")
    wait_endpoints(agent, cluster)


@pytest.mark.slow
def test_our_own_requests_do_not_hide_a_deadlock(lab):
    # Few timers, so that a loaded machine seldom finds it waiting for a CPU.
    member = lab.etcd(start=False, metrics=True, flags={"heartbeat-interval": 700, "election-timeout": 3500})[0]
    deadlock = start_deadlockable(lab, member)
    agent = lab.agent(member, config={"hung_after": "4s"}, fast=False)
    agent.wait_reason(member.target, "daemon", "Healthy")
    deadlock()
    agent.wait_reason(member.target, "daemon", "Hung", message="deadlock", timeout=180)


def test_a_killed_member_is_down_and_nothing_else(lab, cluster):
    member = follower(cluster)
    agent = watching(lab, member, {"interval": "10ms"})
    for end in (member.kill, member.stop):
        end()
        agent.wait_reason(member.target, "daemon", "Down")
        wait_condition(agent, member, "EtcdEndpointsAvailable", "False")
        member.start()
        agent.wait_reason(member.target, "daemon", "Healthy")
    assert "BadReply" not in agent.log() and "ProbeRejected" not in agent.log()


def test_a_stalled_disk_is_seen_here_and_from_other_members(lab, cluster):
    member, leader = follower(cluster), cluster.leader()
    agent, neighbour = watching(lab, member), watching(lab, leader, retries=2)
    with delayed(lab, member, "fdatasync"):
        leader.etcdctl("put", "key", "value")
        agent.wait_reason(member.target, "daemon", "Stalled")
        assert member.metrics().value("etcd_server_has_leader") == 1
        stays(agent, member, "Stalled", 2.5)
        assert member.name in wait_condition(neighbour, leader, "EtcdEndpointsAvailable", "False")["message"]
        assert health_of(checked(neighbour, leader))[member.name] is False
    agent.wait_reason(member.target, "daemon", "Healthy")
    wait_condition(neighbour, leader, "EtcdEndpointsAvailable", "True")


def test_a_stalled_leader_is_stalled(lab, cluster):
    leader = cluster.leader()
    agent = watching(lab, leader)
    with delayed(lab, leader, "fdatasync"):
        background(lab, leader, "put", "key", "value")
        agent.wait_reason(leader.target, "daemon", "Stalled")
        agent.hook("live", leader.target, code=0)
    agent.wait_reason(leader.target, "daemon", "Healthy")


def test_a_stall_that_costs_the_quorum_is_still_a_stall(lab):
    cluster = lab.etcd(2, metrics=True)
    member, leader = follower(cluster), cluster.leader()
    agent = watching(lab, member)
    with delayed(lab, member, "fdatasync"):
        background(lab, leader, "put", "key", "value")
        wait_until(lambda: leader.metrics().value("etcd_server_has_leader") == 0, "the leader to step down")
        agent.wait_reason(member.target, "daemon", "Stalled")
        stays(agent, member, "Stalled", 2)


@pytest.mark.parametrize("metrics_port", [True, False])
def test_a_slow_defragmentation_is_never_hung(lab, cluster, metrics_port):
    member = follower(cluster)
    entry = {} if metrics_port else {"metrics_url": None}
    if not metrics_port:
        member.flags["listen-metrics-urls"] = None
        lab.callback(member.restart)
        lab.callback(member.flags.update, {"listen-metrics-urls": member.metrics_url})
        member.restart()
    agent = watching(lab, member, {"timeout": "1s", "hung_after": "1s", "busy_limit": "2s"}, **entry)
    with delayed(lab, member, "/^rename"):
        background(lab, member, "defrag")
        agent.wait_reason(member.target, "daemon", "Defragmenting")
        stays(agent, member, "Defragmenting", 2.5)
        assert checked(agent, member)["checks"]["daemon"]["reason"] == "Defragmenting"
    agent.wait_reason(member.target, "daemon", "Healthy")


@pytest.mark.parametrize("metrics_port", [True, False])
def test_a_restart_without_quorum_stays_live(lab, metrics_port):
    cluster = lab.etcd(3, metrics=metrics_port)
    member = cluster[0]
    agent = watching(lab, member, {"timeout": "1s", "hung_after": "2s"})
    for each in cluster:
        each.kill()
    agent.wait_reason(member.target, "daemon", "Down")
    member.start(wait=False)
    agent.wait_reason(member.target, "daemon", "NoQuorum" if metrics_port else ("Starting", "Unresponsive"))
    holds(lambda: (target := agent.target(member.target))["live"] and not target["ready"], 3.5, "live, not ready")
    cluster.heal()
    agent.wait_reason(member.target, "daemon", "Healthy")


def fill(cluster):
    def refused():
        return "OK" not in cluster.etcdctl("put", "key", input="x" * 200_000, members=[cluster[0]], check=False)

    wait_until(refused, "the database to fill up", period=0)
    return wait_until(lambda: cluster.etcdctl("alarm", "list"), "an alarm")


def test_a_full_database_is_an_alarm(lab):
    cluster = lab.etcd(3, flags={"quota-backend-bytes": 1_000_000})
    agent = watching(lab, cluster[1])
    raised_by = int(fill(cluster).split()[0].removeprefix("memberID:"))
    agent.wait_reason("etcd.m1", "daemon", "Alarm", message=f"NOSPACE on member {raised_by:x}")
    stays(agent, cluster[1], "Alarm", 0.3)
    assert agent.metrics().value("storvigil_etcd_alarm", alarm="NOSPACE") == 1
    assert agent.metrics().value("storvigil_etcd_db_quota_bytes") == 1_000_000
    wait_endpoints(agent, cluster)


def test_with_the_gateway_off_the_metrics_decide(lab):
    cluster = lab.etcd(3, start=False, flags={"quota-backend-bytes": 1_000_000})
    for member in cluster:
        use_config_file(member, **{"enable-grpc-gateway": False})
    member = cluster.start()[0]
    agent = watching(lab, member)
    message = agent.check(member.target)["message"]
    assert "gateway is off" in message
    assert wait_condition(agent, member, "EtcdEndpointsAvailable", "Unknown")
    if member.request("/readyz").status == 404:
        assert "a stalled disk and alarms cannot be seen" in message
    else:
        fill(cluster)
        agent.wait_reason(member.target, "daemon", "Alarm", message="NOSPACE")
    cluster[1].kill()
    cluster[2].kill()
    agent.wait_reason(member.target, "daemon", "NoQuorum")
