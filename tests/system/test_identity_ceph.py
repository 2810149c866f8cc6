"""One Ceph daemon is one target, through overlapping restarts, reloads and reinstalls."""
import os
import shutil
import signal
import sys

from identity import DISCOVER, enable, settles_on, wait_past
from lab import asok, holds, osd_replies, wait_until

VERSION = {"version": {"version": "16.2.15"}}


def test_an_overlapping_gateway_leaves_no_dead_twin(lab):
    argv = ["radosgw", "-n", "client.rgw.r"]
    old = lab.replay("ceph-client.rgw.r.11.94000000000001.asok", VERSION, argv=argv)
    agent = lab.agent(old, config=DISCOVER)
    agent.wait_reason("rgw.r", "daemon", "Healthy")
    lab.replay("ceph-client.rgw.r.12.94000000000002.asok", VERSION, argv=argv)
    wait_until(lambda: len(agent.targets()) == 2, "both")
    old.kill()
    settles_on(agent, {"rgw.r": "Healthy"})


def test_one_process_is_one_target(lab):
    argv = ["ceph-osd", "-i", "4"]
    old = lab.replay("ceph-osd.4.asok", osd_replies(4), argv=["scripted"])
    agent = lab.agent(old, config=DISCOVER | {"interval": "2s"})
    agent.wait_reason("osd.4", "daemon", "Healthy")
    new = lab.replay("ceph-osd.4.asok", osd_replies(4), argv=argv)  # The old one has let go of the socket, but lingers.
    wait_until(lambda: agent.target("osd.4")["pid"] == new.pid, "the next poll")
    old.kill()
    settles_on(agent, {"osd.4": "Healthy"})


STUCK_IN_EXIT = """
import ctypes, os, signal, sys, threading, time
sys.path.insert(0, sys.argv[1])
import asok
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
server = asok.ScriptedSocket(sys.argv[2], asok.osd_replies(4))
threading.Thread(target=time.sleep, args=[600]).start()
signal.sigwait([signal.SIGUSR1])
server.close()
ctypes.CDLL(None).pthread_exit(0)
"""


def test_a_daemon_stuck_in_its_exit_is_down(lab):
    home = lab.mkdir("run")
    daemon = lab.spawn(sys.executable, "-c", STUCK_IN_EXIT, os.path.dirname(asok.__file__), home / "ceph-osd.4.asok")
    agent = lab.agent(config={"ceph": {"socket_dirs": [home]}})
    agent.wait_reason("osd.4", "daemon", "Healthy")
    daemon.signal(signal.SIGUSR1)
    agent.wait_reason("osd.4", "daemon", "Down")


def test_a_dead_osd_is_down_for_an_agent_that_is_not_root(lab):
    home = lab.claim("/run/ceph")
    home.mkdir()
    osd = lab.replay(home / "ceph-osd.4.asok", osd_replies(4), argv=["ceph-osd", "-i", "4"])
    agent = lab.agent(config=DISCOVER, uid=1000)
    agent.wait_reason("osd.4", "daemon", "PermissionDenied")
    osd.kill()
    settles_on(agent, {"osd.4": "Down"})


def test_a_reload_keeps_the_clocks_of_an_osd_that_never_ran(lab):
    root = lab.mkdir("lib")
    (data := root / "osd/ceph-4").mkdir(parents=True)
    shutil.chown(data, 64045, 64045)
    (data / "block").symlink_to("/dev/nothing")
    agent = lab.agent(config={"ceph": {"data_roots": [root]}, "expect": ["osd.4"]})
    before = agent.wait_reason("osd.4", "device", "DeviceMissing")["since"]
    moved = agent.wait_condition("Upgradeable", "False")["lastTransitionTime"]
    wait_past(moved)
    for _ in range(3):
        agent.reload()
    after = agent.wait_reason("osd.4", "device", "DeviceMissing")["since"]
    assert (after, agent.wait_condition("Upgradeable", "False")["lastTransitionTime"]) == (before, moved)


def test_a_users_socket_does_not_decide_the_owner(lab):
    root = lab.mkdir("lib")
    (data := root / "osd/ceph-4").mkdir(parents=True)
    (data / "keyring").touch(0o600)
    for path in (data, data / "keyring"):
        shutil.chown(path, 64045, 64045)
    shutil.chown(home := lab.mkdir("run"), 1000)
    osd = lab.replay(home / "ceph-osd.4.asok", osd_replies(4), uid=1000)
    agent = lab.agent(osd, config={"repair": True, "ceph": {"socket_dirs": [home], "data_roots": [root]}})
    agent.wait_reason("osd.4", "daemon", "Healthy")
    agent.reload()
    agent.wait_reason("osd.4", "ownership", "Correct", message="64045")
    holds(lambda: (data / "keyring").stat().st_uid == 64045, 2.5)


def test_a_reinstall_behind_the_same_socket_shows_its_fsid(lab):
    other = "0badcafe-0000-4000-8000-000000000000"
    old = lab.replay("ceph-osd.4.asok", osd_replies(4))
    agent = lab.agent(old)
    wait_until(lambda: agent.target("osd.4").get("fsid"), "an fsid")
    old.kill()
    agent.wait_reason("osd.4", "daemon", "Down")
    lab.replay("ceph-osd.4.asok", osd_replies(4, fsid=other))
    settles_on(agent, {"osd.4": "Healthy"})
    wait_until(lambda: agent.target("osd.4")["fsid"] == other, "the new fsid")


def claim_osd_slowly(lab):
    wants = enable(lab, "ceph-osd@4.service")
    for number in range(20000):  # These stand in for a cold disk.
        (wants / f"other{number}.service").touch()
    for number in range(20):
        lab.claim(wants.with_name(f"slow{number}.target.wants")).symlink_to(wants)
    (lab.claim("/var/lib/ceph") / "osd/ceph-4").mkdir(parents=True)


def test_a_stuck_source_does_not_make_a_claimed_osd_dormant(lab):
    claim_osd_slowly(lab)
    agent = lab.agent(config=DISCOVER, fast=False)
    agent.wait_reason("osd.4", "daemon", "Down")
    agent.configure({"interval": "10ms", "timeout": "10ms"})
    agent.restart()
    agent.wait_log("data directories is stuck")
    agent.wait_for(lambda: "discoveryProblem" not in agent.status(), "hear from the source")
    assert "Dormant" not in agent.log()


def test_a_slow_source_does_not_make_a_claimed_osd_dormant(lab):
    claim_osd_slowly(lab)
    agent = lab.agent(config=DISCOVER, fast=False)
    agent.wait_reason("osd.4", "daemon", "Down")
    moved = agent.wait_condition("Available", "False")["lastTransitionTime"]
    since = agent.check("osd.4")["since"]
    wait_past(moved)
    agent.restart()
    settles_on(agent, {"osd.4": "Down"})
    assert (agent.condition("Available")["lastTransitionTime"], agent.check("osd.4")["since"]) == (moved, since)


def test_a_reload_keeps_the_silence_of_a_frozen_daemon(lab):
    osd = lab.replay("ceph-osd.4.asok", osd_replies(4))
    osd.freeze()
    agent = lab.agent(osd)
    since = agent.wait_reason("osd.4", "daemon", "Hung")["since"]
    wait_past(since)
    agent.reload()
    assert agent.reasons_during(1, "osd.4") == {"Hung"}
    assert agent.check("osd.4")["since"] == since


def test_an_expected_namesake_that_never_ran_is_down(lab):
    osd = lab.replay("ceph-osd.4.asok", osd_replies(4))
    settles_on(lab.agent(osd, config={"expect": ["osd.4@0badcafe"]}), {"osd.4": "Healthy", "osd.4@0badcafe": "Down"})
