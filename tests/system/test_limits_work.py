"""The limits on how much the agent does at once, and how often it asks. A busy machine can only make it do less."""
import os
import time
from pathlib import Path

import pytest
from etcd_tools import ScriptedEtcd
from host_faults import hanging
from lab import MIB, VERSION, holds, osd_replies, proc_status, wait_until
from lab.trees import filesystem, frozen, make
from limits import capped
from ownership_tools import NEVER, directories, walkers

INTERVAL = 0.1


@pytest.mark.slow
def test_threads(lab):
    """Each directory has two checks, which leave no thread for the OSD's."""
    dead, osd = lab.mkdir("dead"), lab.replay("ceph-osd.7.asok", osd_replies(7), argv=["ceph-osd", "-i", "7"])
    agent = lab.agent(osd, config={"interval": "1s", "host_interval": "2s", "timeout": "20s"}, **capped(lab, 64 * MIB))
    agent.wait_reason("osd.7", "memory", ("Sufficient", "Unlimited", "BelowTarget"))

    def threads():
        return int(proc_status(agent.pid)["Threads"]) - 2  # the loop and the log have their own

    with hanging(dead):
        agent.reload({**directories(**{f"d{number}": dead / str(number) for number in range(1024)}), **NEVER})
        agent.wait_for(lambda: threads() >= 2048, "use all its threads")
        agent.wait_reason("osd.7", "memory", "Stale")
        holds(lambda: threads() == 2048, 1)
        assert agent.check("osd.7")["reason"] == "Healthy"
    agent.wait_reason("osd.7", "memory", ("Sufficient", "Unlimited", "BelowTarget"))
    agent.wait_for(lambda: threads() < 100, "let the spare threads go")


def test_walks(lab):
    """On a frozen filesystem each keeps its turn for the second that it takes to count as stalled."""
    mount = filesystem(lab)
    trees = {f"t{number}": make(mount / str(number), directory=True) for number in range(9)}
    agent = lab.agent(config=NEVER, **capped(lab))
    with frozen(mount):
        asked = time.clock_gettime(time.CLOCK_BOOTTIME)
        agent.reload(directories(True, **trees))
        wait_until(lambda: len(walkers(agent)) == 9 and all(
            "percpu_rwsem_wait" in Path(f"/proc/{pid}/wchan").read_text() for pid in walkers(agent)), "all to be stuck")
        last = max(int(Path(f"/proc/{pid}/stat").read_text().split()[21]) for pid in walkers(agent))
    assert (last + 1) / os.sysconf("SC_CLK_TCK") - asked > 1
    for name in trees:
        agent.wait_reason(f"dir.{name}", "ownership", "Correct")


def test_requests(lab):
    etcd, osd = lab.own(ScriptedEtcd()), lab.socket("ceph-osd.7.asok", osd_replies(7) | {"dump_blocked_ops": {}})
    mon = lab.socket("ceph-mon.a.asok", {"version": VERSION, "mon_status": {"state": "leader"}})
    agent = lab.agent(etcd, osd, mon, config={"timeout": "20s", "hung_after": "1m"}, **capped(lab))
    agent.wait_http("/readyz")

    def counts():
        asked = [*etcd.requests, *(request["prefix"] for request in [*osd.requests, *mon.requests])]
        return {name: asked.count(name) for name in pauses}

    pauses = {"/v3/maintenance/status": INTERVAL, "/v3/kv/range": INTERVAL, "/v3/cluster/member/list": 5 * INTERVAL,
              "status": INTERVAL, "dump_blocked_ops": 5 * INTERVAL, "mon_status": 10}
    start, before = time.monotonic(), counts()
    wait_until(lambda: counts()["status"] >= before["status"] + 20, "twenty rounds")
    after, span = counts(), time.monotonic() - start
    assert all(after.values())
    assert not {name: after[name] - before[name] for name, pause in pauses.items()
                if after[name] - before[name] > span / pause + 2}, span


def timed(etcd, path, reply):
    """Has the server give that reply, and returns the list of the times at which it does."""
    times = []

    def answer(handler):
        times.append(time.monotonic())
        etcd.answer(handler, reply)

    etcd.replies[path] = answer
    return times


@pytest.mark.slow
def test_a_rejected_login_is_tried_each_minute(lab):
    etcd = lab.own(ScriptedEtcd())
    logins = timed(etcd, "/v3/auth/authenticate",
                   (400, {"code": 3, "message": "etcdserver: authentication failed, invalid user ID or password"}))
    etcd.replies["/v3/kv/range"] = (400, {"code": 3, "message": "etcdserver: user name is empty"})
    (lab.dir / "password").write_text("wrong")
    agent = lab.agent(config=etcd.agent_config(user="u", password_file=lab.dir / "password"), **capped(lab))
    agent.wait_reason(etcd.target, "daemon", "ProbeRejected")
    wait_until(lambda: len(logins) > 1, "another try", timeout=120)
    assert logins[1] - logins[0] >= 60


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_what_fails_on_etcd_is_asked_less_often(lab):
    """Side by side, as the longest pause is ten minutes."""
    servers = {name: lab.own(ScriptedEtcd()) for name in ("stalled", "off", "unavailable", "member")}
    for etcd in servers.values():
        etcd.replies["/metrics"] = b"etcd_server_has_leader 1\n"
    reads = timed(servers["stalled"], "/v3/kv/range", (504, {"code": 4, "message": "etcdserver: request timed out"}))
    off = timed(servers["off"], "/v3/maintenance/status", (404, b"404 page not found\n"))
    unavailable = timed(servers["unavailable"], "/v3/maintenance/status", (503, {"code": 14, "message": "transport"}))
    stranger = lab.own(ScriptedEtcd())
    peer = timed(stranger, "/metrics", (404, b"404 page not found\n"))
    del stranger.replies["/v3/maintenance/status"]
    servers["member"].replies["/v3/cluster/member/list"]["members"].append(
        {"ID": "1", "name": "stranger", "clientURLs": [stranger.url]})
    agent = lab.agent(config={"etcd": [{"name": name, "url": etcd.url} for name, etcd in servers.items()],
                              "timeout": "20s", "hung_after": "1m"}, **capped(lab))

    agent.wait_reason("etcd.stalled", "daemon", "Stalled")
    settled = time.monotonic() + 61
    wait_until(lambda: len(off) > 1, "another try of the gateway", timeout=800, period=1)
    for times, pause in (([when for when in reads if when > settled], 10), (off, 600), (unavailable, 10 * INTERVAL),
                         (peer, 60)):
        # The mean, since a server that is late for one request makes the next gap shorter.
        assert (times[-1] - times[0]) / (len(times) - 1) > 0.99 * pause
