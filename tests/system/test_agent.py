"""The agent end to end, on a real node with all six kinds of daemon."""
import json
import os

import pytest
from lab import Layout, holds

KINDS = {"mon.a": "mon", "mgr.x": "mgr", "osd.0": "osd", "osd.1": "osd", "mds.m": "mds", "rgw.r": "rgw",
         "etcd.m0": "etcd"}
USER = 1000


class Node:
    """Laid out as packages lay it out. osd.1 joins last with no weight, so that nothing needs it."""

    def __init__(self, lab):
        self.ceph = lab.ceph(mgrs=1, mdss=1, rgws=1, layout=Layout(), conf={"osd.1": {"osd_crush_initial_weight": 0}})
        self.ceph.make_filesystem()
        self.ceph.add("osd", 1)
        self.etcd = lab.etcd()
        self.daemons = self.ceph.daemons | {"etcd.m0": self.etcd[0]}


@pytest.fixture(scope="module")
def shared_node(module_lab):
    return Node(module_lab)


def watch(lab, **config):
    """An agent that is told nothing about the node. Its timeout is one that a loaded machine can meet."""
    agent = lab.agent(config={"discover": None, "timeout": "3s", "hung_after": "1h", **config})
    for name in KINDS:
        agent.wait_http(f"/readyz/{name}")
    agent.wait_http("/readyz")
    return agent


def test_all_six_kinds_are_found_and_ready(lab, node):
    agent = watch(lab)
    assert {name: target["kind"] for name, target in agent.targets().items()} == KINDS
    for name, kind in KINDS.items():
        agent.wait_reason(name, "daemon", "Healthy")
        agent.wait_for(lambda: agent.target(name)["version"], f"know the version of {name}")
        agent.hook("live", name, code=0)
        agent.hook("ready", name, code=0)
        assert agent.metrics().value("storvigil_target_ready", target=name, kind=kind) == 1
    agent.wait_condition("Available", "True")
    agent.wait_http("/healthz")
    agent.cli("wait", "--timeout", "30s", code=0)
    agent.cli("status", code=0)


def test_a_healthy_node_is_quiet(lab, node):
    agent = watch(lab)

    def findings():
        found = {f"{name}/{check}": result for name, target in agent.targets().items()
                 for check, result in target["checks"].items() if result["level"] != "ok"}
        # The daemons' memory targets add up to more than a small test machine has, and the agent is right to say so.
        return {key: result for key, result in found.items() if not key.endswith("/memory")}

    def quiet():
        assert not findings(), json.dumps(findings(), indent=1)
        return True

    agent.wait_for(quiet, "find nothing wrong")
    holds(quiet, 3)


def test_check_sees_the_same_node_with_no_agent(lab, node):
    agent = lab.agent(config={"discover": None, "timeout": "10s"}, start=False)
    targets = agent.cli_json("check", code=0)["targets"]
    assert {target["name"]: target["ready"] for target in targets} == dict.fromkeys(KINDS, True)
    assert os.listdir(agent.state_dir) == []


def test_a_killed_osd_fails_alone_and_recovers(lab, node):
    agent = watch(lab)
    node.ceph["osd.1"].kill()
    assert agent.wait_reason("osd.1", "daemon", "Down")["level"] == "critical"
    agent.hook("live", "osd.1", code=1)
    agent.hook("ready", "osd.1", code=1)
    for unix in (False, True):
        for path in ("/readyz", "/healthz", "/livez/osd.1", "/readyz/osd.1"):
            assert agent.get(path, unix=unix).status == 503, path
        assert agent.get("/livez", unix=unix).status == 200
    for name in KINDS.keys() - {"osd.1"}:
        assert agent.get(f"/readyz/{name}").status == 200, agent.check(name)
        agent.hook("live", name, code=0)
    assert "osd.1" in agent.cli("status", code=1).stdout
    assert "osd.1" in agent.wait_condition("Available", "False")["message"]
    assert sum("osd.1" in line and "Down" in line for line in agent.log().splitlines()) == 1, agent.log()

    node.ceph["osd.1"].start()
    agent.wait_reason("osd.1", "daemon", "Healthy")
    agent.wait_http("/readyz")


@pytest.mark.parametrize("frozen", ["osd.1", "etcd.m0"])
def test_a_frozen_daemon_delays_no_other_verdict(lab, node, frozen):
    # The frozen daemon's probe never times out here, so anything that waited for it would wait for good.
    agent = watch(lab, timeout="10m")
    with node.daemons[frozen].frozen():
        holds(lambda: all(target["ready"] for name, target in agent.targets().items() if name != frozen), 1,
              "the others' readiness")
        node.ceph["mgr.x"].kill()
        agent.wait_reason("mgr.x", "daemon", "Down")
        node.ceph["mgr.x"].start()
        agent.wait_reason("mgr.x", "daemon", ("Healthy", "Standby"))
        assert agent.target(frozen)["live"]
    agent.wait_reason(frozen, "daemon", "Healthy")


def test_the_live_hook_passes_with_the_agent_away(lab, node):
    agent = watch(lab)
    node.ceph["osd.1"].kill()
    agent.wait_reason("osd.1", "daemon", "Down")
    agent.hook("live", "osd.1", code=1)
    with agent.frozen():
        # The server lives on, and stops believing its last snapshot.
        agent.wait_reason("osd.1", "daemon", "Stale")
        agent.hook("live", "osd.1", code=0)
    agent.wait_reason("osd.1", "daemon", "Down")
    assert agent.stop() == 0
    result = agent.hook("live", "osd.1", code=0)
    assert result.stdout + result.stderr, "it should say why it passes"


def test_an_osd_that_does_not_come_back_is_down_after_a_restart(lab, node):
    agent = watch(lab)
    assert agent.stop() == 0
    node.ceph["osd.1"].kill()
    node.ceph["osd.1"].socket.unlink()  # as a reboot would
    agent.start().wait_reason("osd.1", "daemon", "Down")


def test_promtool_accepts_the_metrics_in_health_and_in_sickness(lab, node):
    agent = watch(lab)
    agent.promtool()
    node.ceph["osd.1"].kill()
    agent.wait_reason("osd.1", "daemon", "Down")
    agent.promtool()
    metrics = agent.metrics()
    assert metrics.value("storvigil_target_live", target="osd.1", kind="osd") == 0
    assert metrics.value("storvigil_check_level", target="osd.1", check="daemon") == 2
    assert metrics.value("storvigil_check_info", target="osd.1", check="daemon", reason="Down") == 1


def test_a_plain_user_gets_unknown_for_what_it_may_not_see(lab, node):
    agent = lab.agent(node.ceph, node.etcd, uid=USER, config={"discover": None, "expect": ["osd.0"]})
    agent.wait_reason("etcd.m0", "daemon", "Healthy")
    assert agent.wait_reason("osd.0", "daemon", "PermissionDenied")["level"] == "unknown"
    agent.hook("live", "osd.0", code=0)
    assert agent.get("/livez").status == 200
    assert agent.get("/healthz").status == 503

    def no_false_alarm():
        for name, target in agent.targets().items():
            assert target["live"] and all(check["level"] != "critical" for check in target["checks"].values()), target
        return True

    holds(no_false_alarm, 2)
