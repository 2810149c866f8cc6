"""Endpoints and the etcdadm conditions as a cluster changes, and replies that no real etcd gives."""
import time

import pytest
from etcd_tools import HANG, HEADER, OWN_ID, ScriptedEtcd, endpoints, wait_condition, wait_endpoints
from lab import etcd_version, holds, kube, wait_until

RESIZED, AVAILABLE = "EtcdClusterResizeCompleted", "EtcdEndpointsAvailable"
STATUS, RANGE = "/v3/maintenance/status", "/v3/kv/range"


def test_growing_through_learners_and_shrinking(lab):
    cluster = lab.etcd(3)
    first = cluster[0]
    agent = lab.agent(config={"etcd": [first.entry(desired_members=3)], "timeout": "3s"})
    wait_condition(agent, first, "Ready", "True")
    agent.reload({"etcd": [first.entry(desired_members=5)]})
    wait_condition(agent, first, "Ready", "False", "ScalingUp")

    for _ in range(2):
        voters = list(cluster)
        learner = cluster.add(learner=True, start=False)
        agent.wait_for(lambda: len(endpoints(agent)["members"]) == len(voters) + 1, "see the learner")
        wait_endpoints(agent, voters)
        assert agent.condition(AVAILABLE, first.target)["status"] == "True"
        own = lab.agent(learner.start(), config={"timeout": "3s"})
        assert own.wait_reason(learner.target, "daemon", "Learner")["level"] == "ok"
        wait_condition(own, learner, RESIZED, "False", "ScalingUp")
        wait_endpoints(own, [], stale=True)
        agent.wait_for(lambda: all(member["name"] for member in endpoints(agent)["members"]), "see it start")
        wait_endpoints(agent, voters)
        wait_condition(agent, first, RESIZED, "False", "ScalingUp")

        cluster.promote(learner)
        own.wait_reason(learner.target, "daemon", "Healthy")
        wait_endpoints(own, cluster)
        wait_endpoints(agent, cluster)
        own.stop()
    wait_condition(agent, first, "Ready", "True")

    agent.reload({"etcd": [first.entry(desired_members=3)]})
    for leaving in (cluster[4], cluster[3]):
        assert "down" in wait_condition(agent, first, RESIZED, "False", "ScalingDown")["message"]
        cluster.remove(leaving)
        wait_endpoints(agent, cluster)
    wait_condition(agent, first, "Ready", "True")


def test_versions_and_retries(lab):
    cluster = lab.etcd(3)
    first, version = cluster[0], ".".join(map(str, etcd_version()))
    agent = lab.agent(config={"etcd": [first.entry(desired_version=version, retries=100)], "timeout": "3s"})
    wait_condition(agent, first, "Ready", "True")
    assert {condition["status"] for condition in agent.target(first.target)["conditions"]} == {"True"}

    agent.reload({"etcd": [first.entry(desired_version="3.9.9", retries=100)]})
    wait_condition(agent, first, "EtcdMachinesSpecUpToDate", "False", "EtcdRollingUpdateInProgress")
    wait_condition(agent, first, "EtcdClusterHasNoOutdatedMachines", "False", "EtcdClusterHasOutdatedMachines")

    next(member for member in cluster if member not in (first, cluster.leader())).kill()
    holds(lambda: agent.condition(AVAILABLE, first.target)["status"] == "True", 1.5, "the retries")
    agent.reload({"etcd": [first.entry(retries=2)]})
    wait_condition(agent, first, AVAILABLE, "False", "WaitingForEtcdadmEndpointsToPassHealthcheck")
    assert agent.condition(RESIZED, first.target)["status"] == "True"
    agent.reload({"etcd": [first.entry(retries=0)]})
    wait_condition(agent, first, AVAILABLE, "True")


def test_initialized_and_the_endpoints_outlive_etcd_and_the_agent(lab):
    member = lab.etcd(start=False)[0]
    agent = lab.agent(member)
    wait_condition(agent, member, "Initialized", "False", "WaitingForEtcdadmInit")
    member.start()
    wait_endpoints(agent, [member])
    member.stop()
    agent.restart()
    wait_endpoints(agent, [member], stale=True)
    wait_condition(agent, member, "Initialized", "True")
    wait_condition(lab.agent(member), member, "Initialized", "True")


@pytest.mark.kube
def test_kube_apiserver_starts_on_the_endpoints(lab):
    cluster = lab.etcd(3)
    agent = lab.agent(cluster[0], config={"timeout": "3s"})
    wait_endpoints(agent, cluster)
    kube.apiserver(lab, agent.cli("endpoints", "etcd", code=0).stdout.strip()).kubectl("create", "namespace", "proof")
    assert "/registry/namespaces/proof" in cluster.etcdctl("get", "--keys-only", "/registry/namespaces/proof")


@pytest.fixture
def scripted(lab):
    return lab.own(ScriptedEtcd())


def test_large_ids_stay_exact_and_bad_urls_are_reported(lab, scripted):
    scripted.advertise(scripted.url, "http://0.0.0.0:2379", "https://192.0.2.7:2379", "ftp://x", "http://me:secret@x:1")
    agent = lab.agent(scripted)
    listed = wait_endpoints(agent, [scripted])
    assert (listed["clusterId"], listed["members"][0]["id"]) == ("fffffffffffffffe", "ffffffffffffffff")
    assert len(listed["problems"]) == 4 and "secret" not in str(listed)
    assert agent.metrics().value("storvigil_etcd_db_quota_bytes") == 8 << 30
    assert set(scripted.requests) == {STATUS, "/v3/cluster/member/list", RANGE}

    scripted.advertise("http://[::]:2379")
    assert "wildcard" in wait_endpoints(agent, [scripted], stale=True)["problems"][0]
    scripted.advertise(scripted.url)
    assert not wait_endpoints(agent, [scripted])["problems"]
    scripted.replies[STATUS]["errors"] = [f"memberID:{OWN_ID} alarm:CORRUPT "]
    agent.wait_reason(scripted.target, "daemon", "Alarm", message="CORRUPT on member ffffffffffffffff")


def test_a_member_that_is_listed_twice_is_asked_by_its_first_entry(lab, scripted):
    other = lab.own(ScriptedEtcd())
    scripted.replies["/v3/cluster/member/list"]["members"] += [
        {"ID": "7", "name": "x"}, {"ID": "7", "name": "x", "clientURLs": [other.url]}]
    agent = lab.agent(scripted)
    agent.wait_reason(scripted.target, "daemon", "Healthy")
    assert agent.reasons_during(1, scripted.target) == {"Healthy"} and not other.requests


def test_a_lost_leader_is_no_verdict_until_the_timeout(lab, scripted):
    agent = lab.agent(scripted, config={"timeout": "60s"})
    agent.wait_reason(scripted.target, "daemon", "Healthy")
    del scripted.replies[STATUS]["leader"]
    wait_until(lambda: agent.metrics().value("storvigil_etcd_has_leader") == 0, "the agent to see no leader")
    assert agent.reasons_during(0.5, scripted.target) == {"Healthy"}
    agent.reload({"timeout": "1s"})
    agent.wait_reason(scripted.target, "daemon", "NoQuorum")


def test_a_read_that_an_election_swallows_is_no_stall_if_the_same_leader_wins(lab, scripted):
    def elect(handler):
        scripted.replies[STATUS]["raftTerm"] = str(int(scripted.replies[STATUS]["raftTerm"]) + 1)
        scripted.answer(handler, (504, {"code": 4, "message": "etcdserver: request timed out"}))

    scripted.replies["/v3/kv/range"] = elect
    agent = lab.agent(scripted, config={"timeout": "20s"})
    assert agent.wait_reason(scripted.target, "daemon", ("NoQuorum", "Stalled"))["reason"] == "NoQuorum"


def test_a_leader_that_pauses_and_then_steps_down_is_lost(lab, scripted):
    leader = lab.own(ScriptedEtcd())
    leading = leader.replies[STATUS] | {"header": leader.replies[STATUS]["header"] | {"member_id": "7"}, "leader": "7"}
    leader.replies[STATUS], scripted.replies[STATUS]["leader"] = leading, "7"
    scripted.replies["/v3/cluster/member/list"]["members"].append({"ID": "7", "name": "x", "clientURLs": [leader.url]})
    agent = lab.agent(scripted, config={"timeout": "8s"})

    def leader_is_healthy():
        members = agent.target(scripted.target).get("membership", {}).get("members", [])
        return any(member["name"] == "x" and member.get("healthy") for member in members)

    def pause(handler):
        time.sleep(2.1)
        leader.replies[STATUS] = leading | {"leader": "0"}
        leader.answer(handler, leading)
        handler.handle()  # a new connection would read as a restart

    agent.wait_for(leader_is_healthy, "hear from the leader")
    leader.replies[STATUS] = pause
    agent.wait_for(lambda: not leader_is_healthy(), "see the leader step down")
    scripted.replies["/v3/kv/range"] = (504, {"code": 4, "message": "etcdserver: request timed out"})
    assert agent.wait_reason(scripted.target, "daemon", ("NoQuorum", "Stalled"))["reason"] == "NoQuorum"


def test_the_token_goes_to_no_unverified_address(lab, scripted):
    other, password = lab.own(ScriptedEtcd()), lab.dir / "password"
    password.write_text("open-sesame\n")
    scripted.replies["/v3/auth/authenticate"] = {"token": "abc.1"}
    scripted.replies["/v3/cluster/member/list"]["members"].append({"ID": "7", "name": "x", "clientURLs": [other.url]})
    lab.agent(config=scripted.agent_config(user="watcher", password_file=password))
    wait_until(lambda: "abc.1" in scripted.tokens, "the token to be used")
    asked = len(other.requests)
    wait_until(lambda: len(other.requests) > asked + 1, "the other member to be asked")
    assert other.tokens == {None}


def endless(handler):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
    while True:
        handler.wfile.write(b"[" * 65536)


def cut_short(handler):
    handler.wfile.write(b'HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n{"header"')


def test_a_bad_reply_is_unknown_and_passes(lab, scripted):
    agent, good = lab.agent(scripted), scripted.replies[STATUS]
    for bad in (b"<html>", b"", {"header": HEADER}, b"[" * 100_000, (500, b"oops"), (404, b""), endless, cut_short):
        agent.wait_reason(scripted.target, "daemon", "Healthy", timeout=30)
        scripted.replies[STATUS] = bad
        agent.wait_reason(scripted.target, "daemon", "BadReply")
        agent.hook("live", scripted.target, code=0)
        scripted.replies[STATUS] = good


def test_a_read_that_waited_for_a_defragmentation_is_no_stall(lab, scripted):
    scripted.replies["/metrics"] = b"etcd_server_has_leader 1\netcd_disk_defrag_inflight 1\n"
    agent = lab.agent(scripted, config={"timeout": "3s"})
    agent.wait_reason(scripted.target, "daemon", "Healthy")
    good, scripted.replies[RANGE] = scripted.replies[RANGE], HANG
    agent.wait_reason(scripted.target, "daemon", "Defragmenting")
    scripted.replies[RANGE] = good
    agent.wait_reason(scripted.target, "daemon", "Healthy")
    assert "Stalled" not in agent.log()


def test_a_deadlock_is_not_explained_away(lab, scripted):
    side = lab.own(ScriptedEtcd())
    side.replies["/metrics"] = b"etcd_server_has_leader 1\netcd_disk_defrag_inflight 1\n"
    agent = lab.agent(config=scripted.agent_config(metrics_url=side.url))
    agent.wait_reason(scripted.target, "daemon", "Healthy")
    scripted.replies[STATUS] = HANG
    agent.wait_reason(scripted.target, "daemon", "Defragmenting")
    side.replies["/metrics"] = b"etcd_server_has_leader 1\netcd_disk_defrag_inflight 0\n"
    agent.wait_reason(scripted.target, "daemon", "Unresponsive")
    side.replies["/metrics"] = b"etcd_server_has_leader 1\netcd_disk_defrag_inflight 1\n"
    agent.wait_reason(scripted.target, "daemon", "Defragmenting")
    side.replies["/metrics"] = HANG
    agent.wait_reason(scripted.target, "daemon", "Unresponsive")
