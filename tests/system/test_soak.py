"""Real daemons are killed, frozen and restarted at random. Briefly by default; ./dev soak makes it long."""
import collections
import itertools
import os
import random
import threading
import time
from pathlib import Path

import pytest
from etcd_witness import SecondOpinion
from lab import Layout, in_parallel, proc_status
from witness import Witness, name_of

MINUTES = int(os.environ.get("LAB_SOAK_MINUTES", 0))
SEED = int(os.environ.get("LAB_SOAK_SEED", 1))
BRIEF_ROUNDS = 6
LAG = 2  # seconds by which a verdict on etcd may trail its clients: `timeout`, and as much again for a loaded machine
# Periods are a twentieth of the defaults. `timeout` and `hung_after` describe the daemons, which are no faster.
SETTINGS = {"discover": None, "interval": "50ms", "host_interval": "500ms", "walk_interval": "3m", "timeout": "1s",
            "hung_after": "3s", "ceph": {"counters": True}}
ROUTES = ("/metrics", "/metrics/ceph", "/v1/status", "/v1/events", "/v1/endpoints/etcd", "/v1/endpoints/ceph", "/",
          "/healthz?verbose", "/readyz", "/livez/etcd.m0")
# Ceph's own answers to a daemon that keeps failing would be faults that the test did not make.
FORBEARANCE = {"global": {"osd_max_markdown_count": 100000, "mds_beacon_grace": 600, "mon_mgr_beacon_grace": 600}}


# Each fault returns the reasons for not being live that it justifies.

def crash(agent, daemon):
    daemon.kill()
    agent.wait_reason(name_of(daemon), "daemon", "Down")
    agent.hook("live", name_of(daemon), code=1)
    daemon.start()
    return {"Down"}


def freeze(agent, daemon):
    with daemon.frozen():
        agent.wait_reason(name_of(daemon), "daemon", "Hung")
        agent.hook("live", name_of(daemon), code=1)
    return {"Hung"}


def restart(agent, daemon):
    """At once, so that the exit and the successor race with the agent's scans."""
    daemon.kill()
    daemon.start()
    return {"Down"}


def upgrade(agent, daemon):
    daemon.restart()
    return {"Down"}


def hiccup(agent, daemon):
    start = time.monotonic()
    with daemon.frozen():
        time.sleep(1.2)
    return {"Hung"} if time.monotonic() - start > 2.5 else set()  # a starved test may have been late to thaw it


FAULTS = (crash, freeze, restart, upgrade, hiccup)


def assert_no_successor_is_down(verdicts):
    """A round ends one process of a daemon, so `Down` comes once, and before any word of a new process."""
    ended = set()
    for event in verdicts:
        assert event["reason"] != "Down" or event["target"] not in ended, f"a successor was called down: {verdicts}"
        if event["reason"] == "Down" or (event["reason"] == "Starting" and event["message"].startswith("process")):
            ended.add(event["target"])


def usage(agent):
    found = {}
    for who, pid in (("collector", agent.pid), ("server", agent.server_pid())):
        status = proc_status(pid)
        found |= {f"{who} KiB": int(status["RssAnon"].split()[0]), f"{who} threads": int(status["Threads"]),
                  f"{who} descriptors": len(os.listdir(f"/proc/{pid}/fd"))}
    return found


def floor(samples):
    """A leak raises the least that is ever used; work in flight does not."""
    return {key: min(sample[key] for sample in samples) for key in samples[0]}


def resting_usage(agent):
    return floor([time.sleep(0.03) or usage(agent) for _ in range(10)])


def assert_flat(agent, samples):
    quarter = max(len(samples) // 4, 1)
    floors = [floor(samples[start:start + quarter]) for start in range(0, 4 * quarter, quarter)]
    for key in floors[0]:
        print(f"{key}, by quarter: {', '.join(str(each[key]) for each in floors)}")
    # The first quarter fills the ring of events. ASan holds on to freed memory, and reports leaks at the exit instead.
    sanitized = "libasan" in Path(f"/proc/{agent.pid}/maps").read_text()
    allowed = {key: value + (max(value // 10, 256) if "KiB" in key else 0)
               for key, value in floors[1].items() if "KiB" not in key or (MINUTES and not sanitized)}
    # Whatever came to rest a little later then, such as the connection to a peer, may be open now.
    allowed |= {key: max(sample[key] for sample in samples[:2 * quarter]) for key in allowed if "descriptors" in key}

    def flat():
        now = resting_usage(agent)
        assert all(now[key] <= most for key, most in allowed.items()), f"{now} is over {allowed}"
        return True

    agent.wait_for(flat, "use no more than before")


@pytest.fixture
def clients(lab):
    """Starts asking an agent for every route in turn; the test fails if a request does."""
    def begin(agent):
        done, counts = threading.Event(), collections.Counter()

        def ask():
            for number, route in enumerate(itertools.cycle(ROUTES)):
                headers = {"Accept-Encoding": "gzip"} if number % 7 else {}
                reply = agent.get(route, unix=number % 3 == 0, headers=headers)
                assert reply.status in (200, 503), f"{route}: {reply}"
                counts["requests"] += 1
                if done.wait(0.05):
                    return

        thread = threading.Thread(target=ask)
        thread.start()
        lab.callback(thread.join)
        lab.callback(done.set)
        return counts

    return begin


@pytest.mark.timeout(60 * MINUTES + 600)
def test_random_faults_bring_no_wrong_verdict_and_no_growth(lab, clients):
    whole = int(MINUTES > 0)
    ceph = lab.ceph(mgrs=whole, osds=1 + whole, mdss=whole, rgws=whole, layout=Layout(), conf=FORBEARANCE)
    if whole:
        ceph.make_filesystem()
    etcd = lab.etcd(3, tls=True, metrics=True)
    agent = lab.agent(etcd, config=SETTINGS)
    names = [name_of(daemon) for daemon in (*ceph, *etcd)]
    witness, chance = Witness(agent), random.Random(SEED)
    witness.wait_ready(names)
    server, counts, samples = agent.server_pid(), clients(agent), []
    opinion = lab.own(SecondOpinion(agent, etcd, LAG))

    start = time.monotonic()
    while len(samples) < BRIEF_ROUNDS or time.monotonic() - start < 60 * MINUTES:
        plan = {chance.choice(list(cluster)): chance.choice(FAULTS) for cluster in (ceph, etcd)}
        print(f"{time.monotonic() - start:5.0f} s:",
              ", ".join(f"{fault.__name__} {name_of(daemon)}" for daemon, fault in plan.items()), flush=True)
        justified = dict(zip(map(name_of, plan), in_parallel(lambda daemon: plan[daemon](agent, daemon), plan)))
        witness.wait_ready(names)
        if chance.random() < 0.1:
            agent.reload()
            counts["reloads"] += 1
        samples.append(resting_usage(agent))
        verdicts = witness.assert_live(but=justified)
        assert_no_successor_is_down(verdicts)
        counts.update(event["reason"] for event in verdicts)
        opinion.judge(victim=next(member for member in etcd if member in plan))
        counts["faults"] += len(plan)
        assert sorted(agent.targets()) == sorted(names)

    print(f"seed {SEED}, {time.monotonic() - start:.0f} s: {dict(counts.most_common())}")
    print(f"the longest that a verdict on etcd trailed its clients, in seconds, by how reads went: {opinion.worst_lag}")
    assert agent.server_pid() == server
    assert_flat(agent, samples)
    assert not opinion.disagreements
