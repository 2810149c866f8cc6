"""A new daemon whose paths lie on a dead mount, on which the process scan gets stuck."""
import pytest
from host_faults import asan, hanging
from identity import DISCOVER, settles_on
from lab import osd_replies, proc_status

STUCK_SCAN_LIMIT = 64
ENV = asan("detect_leaks=0")  # that check waits for every thread to stop


def osd(lab, number, *options, socket=None, **more):
    argv = ["ceph-osd", "-i", str(number), *options]
    return lab.replay(socket or f"ceph-osd.{number}.asok", osd_replies(number), argv=argv, **more)


def test_the_others_are_still_found_and_missed(lab):
    sound, dead = osd(lab, 1), lab.mkdir("dead")
    agent = lab.agent(sound, config=DISCOVER, env=ENV)
    agent.wait_reason("osd.1", "daemon", "Healthy")
    with hanging(dead):
        stuck = [osd(lab, number, "--osd-data", f"{dead}/{number}") for number in (2, 3)]
        agent.wait_log("is stuck")
        sound.kill()
        agent.wait_reason("osd.1", "daemon", "Down")
        assert "stuck" in agent.status()["discoveryProblem"]
        sound.start()
        settles_on(agent, {"osd.1": "Healthy", "osd.2": "Healthy", "osd.3": "Healthy"})
        stuck[0].kill()
        agent.wait_reason("osd.2", "daemon", "Down")
    agent.wait_for(lambda: "discoveryProblem" not in agent.status(), "read every process")


def test_a_successor_that_cannot_be_read_is_not_down(lab):
    first, other, dead = osd(lab, 1), osd(lab, 2), lab.mkdir("dead")
    agent = lab.agent(first, config=DISCOVER, env=ENV)
    settles_on(agent, {"osd.1": "Healthy", "osd.2": "Healthy"})
    with hanging(dead):
        successor = osd(lab, 1, "--osd-data", f"{dead}/1", socket="unlisted")
        agent.wait_log("is stuck")
        first.kill()
        other.kill()
        settles_on(agent, {"osd.1": "Stale", "osd.2": "Down"})
        assert f"process {successor.pid}" in agent.check("osd.1", "daemon")["message"]
        assert "osd.1 daemon: Down" not in agent.log()
        successor.kill()
        agent.wait_reason("osd.1", "daemon", "Down")
        agent.wait_for(lambda: "discoveryProblem" not in agent.status(), "have no process left to read")


def test_an_etcd_that_cannot_be_read_may_be_any_etcd(lab):
    member, other, dead = lab.etcd()[0], osd(lab, 2), lab.mkdir("dead")
    agent = lab.agent(other, config=DISCOVER, env=ENV)
    settles_on(agent, {member.target: "Healthy", "osd.2": "Healthy"})
    with hanging(dead):
        lab.replay("unlisted", {}, argv=["etcd", "--config-file", f"{dead}/etcd.yaml"])
        agent.wait_log("is stuck")
        member.kill()
        other.kill()
        settles_on(agent, {member.target: "Stale", "osd.2": "Down"})
        assert f"{member.target} daemon: Down" not in agent.log()


@pytest.mark.slow
def test_stuck_scans_are_limited(lab):
    dead, program = lab.mkdir("dead"), lab.mkdir("program") / "ceph-osd"
    program.write_text("#!/bin/sh\nsleep infinity\n")
    program.chmod(0o755)
    agent = lab.agent(config={**DISCOVER, "interval": "20ms", "timeout": "200ms", "expect": ["osd.0"]}, env=ENV)
    agent.wait_reason("osd.0", "daemon", "Down")

    def start(number):
        lab.spawn(program, "-i", str(number), "--osd-data", f"{dead}/{number}")

    def threads():
        return int(proc_status(agent.pid)["Threads"])

    with hanging(dead):
        for number in range(1, STUCK_SCAN_LIMIT + 1):
            start(number)
        agent.wait_for(lambda: threads() > STUCK_SCAN_LIMIT, "get stuck on each")
        agent.wait_reason("osd.0", "daemon", "Down")
        start(STUCK_SCAN_LIMIT + 1)
        agent.wait_for(lambda: agent.reasons_during(3, "osd.0", "daemon") == {"Stale"}, "stay stuck")
    agent.wait_reason("osd.0", "daemon", "Down")
