"""On a starved or failing host no healthy daemon is called not live, and everything recovers unaided."""
import calendar
import contextlib
import os
import time
from pathlib import Path

import pytest
from etcd_tools import ScriptedEtcd
from host_faults import (BlockedLog, Freezer, Resolver, UserNamespace, V1Freezer, WallClock, asan, hanging,
                         no_descriptors)
from lab import Layout, cgroups, holds, osd_replies, proc_status, wait_until
from lab.clients import connect
from witness import Witness, name_of

HUNG_AFTER = 2
DAY = 86400


class Node:
    """A mon, an OSD and an etcd, where discovery finds them."""

    def __init__(self, lab):
        self.ceph, self.etcd = lab.ceph(layout=Layout()), lab.etcd(metrics=True)
        self.osd, self.member = self.ceph["osd.0"], self.etcd[0]
        self.daemons = [*self.ceph, self.member]
        self.names = list(map(name_of, self.daemons))

    def watch(self, lab, config=None, **options):
        """An agent that has found all well, and its witness."""
        agent = lab.agent(config={"discover": None, "hung_after": f"{HUNG_AFTER}s", **(config or {})}, **options)
        witness = Witness(agent)
        self.wait_well(witness)
        return agent, witness

    def wait_well(self, witness):
        witness.wait_ready(self.names)

        def well():
            status = witness.agent.status()
            assert not status.get("discoveryProblem") and not status.get("stateProblem"), status
            for target in status["targets"]:
                assert all(check["level"] in ("ok", "warning") for check in target["checks"].values()), target
            return True

        witness.agent.wait_for(well, "find all well")

    def assert_unharmed(self, witness, but=None):
        self.wait_well(witness)
        witness.assert_live(but)
        assert set(self.names) <= set(witness.agent.targets())


@pytest.fixture(scope="module")
def shared_node(module_lab):
    return Node(module_lab)


def assert_fresh(agent, daemon):
    """Only an agent that still probes can follow a daemon into silence and back."""
    with daemon.frozen():
        agent.wait_reason(name_of(daemon), "daemon", ("Unresponsive", "Hung"))
    agent.wait_reason(name_of(daemon), "daemon", "Healthy")


def hooks_pass(agent, node):
    return all(agent.hook("live", name, timeout="200ms").returncode == 0 for name in node.names)


def burn(lab, script):
    return lab.spawn("sh", "-c", script)


@pytest.mark.parametrize("seconds", [2 * HUNG_AFTER, pytest.param(20, marks=pytest.mark.slow)])
def test_saturated_cores_and_a_busy_disk(lab, node, seconds):
    agent, witness = node.watch(lab)
    load = lab.disk_dir() / "load"
    burners = [burn(lab, f"while dd if=/dev/zero of={load} bs=4M count=64 oflag=dsync; do :; done")]
    wait_until(lambda: load.stat().st_size, "the disk to be written")
    burners += [burn(lab, "while :; do :; done") for _ in range(8 * len(os.sched_getaffinity(0)))]
    holds(lambda: witness.assert_live() is not None and hooks_pass(agent, node), seconds)
    for burner in burners:
        assert burner.running, burner.tail()
        burner.close()
    node.assert_unharmed(witness)


@pytest.mark.slow
def test_a_daemon_that_is_denied_the_cpu_is_not_hung(lab):
    """It gets so little that its CPU clock stands still for longer than hung_after, and it looks idle throughout."""
    cpu = min(os.sched_getaffinity(0))
    member = lab.etcd(start=False)[0]
    # In the daemon's own session, because the scheduler may share the CPU out among sessions first.
    rivals = f"for i in $(seq 24); do timeout -s KILL 25 sh -c 'until [ -e {lab.dir}/go ]; do sleep 0.2; done; " \
             "while :; do :; done' & done"
    member.wrapper = ["taskset", "--cpu-list", cpu, "sh", "-c", rivals + '; exec "$@"', "sh"]
    agent = lab.agent(member.start(), config={"timeout": "500ms", "hung_after": "1s"})
    witness = Witness(agent)
    witness.wait_ready([member.target])
    for task in Path(f"/proc/{member.pid}/task").iterdir():
        os.sched_setscheduler(int(task.name), os.SCHED_IDLE, os.sched_param(0))
    (lab.dir / "go").touch()
    agent.wait_reason(member.target, "daemon", "Unresponsive")
    holds(lambda: witness.assert_live() is not None, 15)
    witness.wait_ready([member.target])
    witness.assert_live()


def test_a_stopped_agent_counts_no_silence(lab, node):
    """The daemons stop too, in the middle of a probe, and are the last to go on."""
    agent, witness = node.watch(lab, {"hung_after": "5s"})
    with contextlib.ExitStack() as daemons:
        start = time.monotonic()
        for daemon in node.daemons:
            daemons.enter_context(daemon.frozen())
        time.sleep(0.3)
        with agent.frozen():
            seen = time.monotonic() - start
            agent.wait_reason("osd.0", "daemon", "Stale")
            holds(lambda: hooks_pass(agent, node), 1)
            start = time.monotonic()
        agent.wait_http("/livez")
        time.sleep(0.3)
    seen += time.monotonic() - start
    # A starved test may itself have left them stopped for too long.
    node.assert_unharmed(witness, but=dict.fromkeys(node.names, ["Hung"]) if seen > 5 else None)


# What v1 has frozen cannot be killed, so a run that is itself killed would leave it behind.
@pytest.mark.parametrize("kind", [Freezer] + ([] if cgroups.V2 else [pytest.param(V1Freezer, marks=pytest.mark.slow)]))
def test_a_freeze_of_everything_whichever_thaws_first(lab, node, kind):
    agent, witness = node.watch(lab)
    server = agent.server_pid()
    ours, theirs = kind(lab, agent), kind(lab, *node.daemons)
    with theirs.frozen():
        with ours.frozen():
            holds(lambda: hooks_pass(agent, node), HUNG_AFTER + 1)
        agent.wait_reason("osd.0", "daemon", "Unresponsive")
        holds(lambda: hooks_pass(agent, node), HUNG_AFTER + 1)
    node.assert_unharmed(witness)
    assert agent.server_pid() == server


def jump(clock, agent, offset):
    def shown():
        return calendar.timegm(time.strptime(agent.status()["observedAt"], "%Y-%m-%dT%H:%M:%SZ")) - time.time()

    clock.set(offset)
    wait_until(lambda: abs(shown() - offset) < 60, "the agent to show the new time")


def test_a_jump_of_the_wall_clock_changes_no_verdict(lab, node):
    clock = WallClock(lab)
    agent, witness = node.watch(lab, {"timeout": "20s"}, env=clock.env)

    def reasons():
        return {(name, key): check["reason"] for name, target in agent.targets().items()
                for key, check in target["checks"].items()}

    before = reasons()
    for offset in (400 * DAY, -400 * DAY, 0):
        jump(clock, agent, offset)
        holds(lambda: hooks_pass(agent, node), 1)
        assert reasons() == before
        assert agent.get("/livez").status == 200
    node.assert_unharmed(witness)


def test_a_jump_of_the_wall_clock_neither_lengthens_a_silence_nor_ends_it(lab, node):
    clock = WallClock(lab)
    agent, witness = node.watch(lab, {"hung_after": "1h", "busy_limit": "2h"}, env=clock.env)
    with node.osd.frozen():
        agent.wait_reason("osd.0", "daemon", "Unresponsive")
        witness.assert_live()
        for offset in (400 * DAY, -400 * DAY):
            jump(clock, agent, offset)
            assert agent.reasons_during(0.5, "osd.0") == {"Unresponsive"}
        witness.assert_live()
        agent.reload({"hung_after": "5s"})
        agent.wait_reason("osd.0", "daemon", "Hung")
    node.assert_unharmed(witness, but={"osd.0": ["Hung"]})


@pytest.mark.parametrize("journal", [False, True])
def test_a_log_that_is_blocked_from_the_start_delays_nothing(lab, node, journal):
    log = BlockedLog(lab, journal)
    # A state file that cannot be used is the first thing that an agent has to say.
    state = lab.mkdir("state")
    (state / "state.json").write_text("{")
    agent, witness = node.watch(lab, {"state_dir": state}, wrapper=log.wrapper)
    node.member.kill()
    agent.wait_reason(node.member.target, "daemon", "Down")
    wait_until(lambda: node.member.target in (state / "state.json").read_text(), "the state to be saved")
    node.member.start()
    node.assert_unharmed(witness, but={node.member.target: ["Down"]})
    log.read_until(b"STORVIGIL_REASON=Down" if journal else b"has ended")


def test_a_resolver_that_hangs_stalls_only_what_has_a_name(lab, node):
    resolver, named = Resolver(lab), lab.own(ScriptedEtcd())
    url = named.url.replace("127.0.0.1", "etcd.example.test")
    agent = lab.agent(config={"discover": None, **named.agent_config(url=url)})
    witness = Witness(agent)
    wait_until(resolver.asked.is_set, "a query")
    witness.wait_ready(node.names)
    assert agent.wait_reason(named.target, "daemon", ("Unresponsive", "BadReply", "Stale"))
    # A reload, and the target's leaving and coming back, each give up a lookup that is under way.
    for entries in ([], named.agent_config(url=url)["etcd"]):
        agent.reload({"etcd": entries})
    assert_fresh(agent, node.osd)
    threads = int(proc_status(agent.pid)["Threads"])
    holds(lambda: agent.target(named.target)["live"] and agent.get("/livez").status == 200, 4)
    wait_until(lambda: int(proc_status(agent.pid)["Threads"]) <= threads + 1, "no pile of lookups", timeout=10)
    resolver.answering.set()
    agent.wait_reason(named.target, "daemon", "Healthy")
    node.assert_unharmed(witness, but={"osd.0": ["Hung"]})


def test_with_no_free_descriptor_verdicts_turn_unknown(lab, node):
    agent, witness = node.watch(lab)
    with no_descriptors(agent.pid):
        agent.wait_for(lambda: agent.check("osd.0")["level"] == "unknown", "admit that it cannot ask")
        holds(lambda: hooks_pass(agent, node), HUNG_AFTER + 1)
        for target in agent.targets().values():
            assert all(check["level"] != "critical" for check in target["checks"].values()), target
        agent.cli("reload", code=2)
    node.assert_unharmed(witness)


def test_with_no_free_descriptor_a_successor_is_not_taken_for_down(lab, node):
    agent, witness = node.watch(lab)
    for daemon in (node.osd, node.member):
        daemon.kill()
        agent.wait_reason(name_of(daemon), "daemon", "Down")
    with no_descriptors(agent.pid):
        for daemon in (node.osd, node.member):
            daemon.start()
            agent.wait_http(f"/livez/{name_of(daemon)}")
        witness.verdicts()
        holds(lambda: hooks_pass(agent, node), 1)
    node.assert_unharmed(witness)


def test_a_server_with_no_free_descriptor_rests_and_recovers(lab, node):
    agent, witness = node.watch(lab)
    server = agent.server_pid()

    def ticks():
        return sum(map(int, Path(f"/proc/{server}/stat").read_text().rpartition(")")[2].split()[11:13]))

    lab.enter_context(connect(agent)).sendall(b"GET /livez HTTP/1.1\r\nHost: agent\r\n\r\n")
    agent.get("/livez")
    with no_descriptors(server):
        # One listener has a connection that stays open, and the other has none.
        waiting = lab.enter_context(connect(agent))
        waiting.sendall(b"GET /livez HTTP/1.0\r\n\r\n")
        before = ticks()
        holds(lambda: hooks_pass(agent, node), 2)
        assert ticks() - before < 20, "it spins on a connection that it cannot accept"
    assert b"200 OK" in waiting.recv(100)
    node.assert_unharmed(witness)


@pytest.mark.parametrize("limit", ["max_inotify_watches", "max_inotify_instances"])
def test_without_inotify_news_comes_by_polling(lab, limit):
    namespace = UserNamespace(lab)
    namespace.set_limit(limit, 0)
    first = lab.replay("ceph-osd.1.asok", osd_replies(1), wrapper=namespace.wrapper)
    agent = lab.agent(first, wrapper=namespace.wrapper)

    def watches():
        return any("inotify wd" in path.read_text() for path in Path(f"/proc/{agent.pid}/fdinfo").iterdir())

    agent.wait_reason("osd.1", "daemon", "Healthy")
    lab.replay("ceph-osd.2.asok", osd_replies(2), wrapper=namespace.wrapper)
    agent.wait_reason("osd.2", "daemon", "Healthy")
    agent.cli("maintenance", "on", code=0)
    agent.wait_log("MaintenanceOn")
    wait_until(lambda: [watches()] == [False], "a look at the descriptors")
    namespace.set_limit(limit, 100)
    wait_until(watches, "inotify to be used again", timeout=20)


def test_the_first_pass_waits_for_the_checks_but_not_for_good(lab):
    data = lab.mkdir("data")
    agent = lab.agent(config={"directories": [{"name": "data", "path": data, "owner": "1000:1000"}],
                              "host_interval": "1h", "walk_interval": "1h"}, start=False)

    def first_pass():
        start = time.monotonic()
        agent.start(wait=False)
        status = wait_until(lambda: (status := agent.status())["firstPassOver"] and status, "a pass", period=0)
        return status["targets"][0]["checks"]["ownership"]["reason"], time.monotonic() - start

    reason, took = first_pass()
    assert reason == "WrongOwner" or took > 1
    agent.stop()
    with hanging(data):
        reason, took = first_pass()
        assert reason == "Pending" and took > 1
    agent.wait_for(lambda: agent.check("dir.data", "ownership")["reason"] != "Pending", "end the check")


def test_a_data_directory_that_hangs_stalls_only_its_own_checks(lab, node):
    env = asan("detect_leaks=0")  # that check waits for every thread to stop
    agent, witness = node.watch(lab, {"walk_interval": "500ms"}, env=env)
    with hanging(node.osd.data_dir):
        for check in ("ownership", "device", "space"):
            agent.wait_reason("osd.0", check, "Stale")
        assert_fresh(agent, node.osd)
        node.member.kill()
        agent.wait_reason(node.member.target, "daemon", "Down")
        node.member.start()
        witness.wait_ready(node.names)
        agent.wait_reason("mon.a", "ownership", "Correct")
        agent.reload()
        agent.cli("check", "--daemon-only", "osd.0", code=0, env=env)

        # Neither does it keep an agent from ending, nor the next from starting.
        witness.assert_live(but={"osd.0": ["Hung"], node.member.target: ["Down"]})
        assert agent.stop() == 0
        witness = Witness(agent.start())
        witness.wait_ready(node.names)
        agent.wait_http("/readyz")
    node.assert_unharmed(witness)
