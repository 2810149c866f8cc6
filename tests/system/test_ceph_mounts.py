"""A mount that stops answering under one socket directory stalls only the daemons whose sockets are there."""
import pytest
from lab import osd_replies
from lab.fuse import SocketMount


def osd(lab, directory, number):
    return lab.replay(directory / f"ceph-osd.{number}.asok", osd_replies(number), argv=["ceph-osd", "-i", str(number)])


@pytest.mark.parametrize("covered", [False, True], ids=["the socket's own", "one that covers it"])
def test_a_dead_mount(lab, covered):
    directory = lab.mkdir("remote")
    mount = None if covered else lab.own(SocketMount(directory))
    behind, beside = osd(lab, directory, 1), osd(lab, lab.mkdir("local"), 2)
    agent = lab.agent(behind, beside, config={"hung_after": "1s"})
    for name in ("osd.1", "osd.2"):
        agent.wait_reason(name, "daemon", "Healthy")
    agent.wait_for(lambda: agent.target("osd.1").get("cgroup"), "find it in the process list")

    mount = mount or lab.own(SocketMount(directory))
    with mount.stalled():
        agent.wait_reason("osd.1", "daemon", "Stale", message=f"{behind.path} is stuck")
        assert agent.reasons_during(2, "osd.1") == {"Stale"}, "its idle process must not be taken for a hung one"
        agent.hook("live", "osd.1", code=0)
        beside.set_replies(osd_replies(2, "stopping"))
        agent.wait_reason("osd.2", "daemon", "NotServing")
        beside.kill()
        agent.wait_reason("osd.2", "daemon", "Down")
    if covered:
        mount.close()
    agent.wait_reason("osd.1", "daemon", "Healthy")
