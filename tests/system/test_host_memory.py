"""The memory check, on real cgroups."""
import os
import signal
import sys
from pathlib import Path

import pytest
from lab import GIB, MIB, osd_replies, run

RAM = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
WITHOUT_KERNEL_LOG = ["unshare", "--mount", "sh", "-c", 'mount --bind /dev/null /dev/kmsg && exec "$@"', "-"]


def scripted_osd(lab, cgroup, target, number=0, env=()):
    replies = osd_replies(number) | {"config get osd_memory_target": {"osd_memory_target": str(target)}}
    return lab.replay(f"ceph-osd.{number}.asok", replies, argv=["ceph-osd", "--id", str(number)],
                      wrapper=[*cgroup.wrapper, "env", *env])


def hog(cgroup, size):
    """A command that takes that much memory there, and is the OOM killer's first choice."""
    return [*cgroup.wrapper, "choom", "-n", "1000", "--", sys.executable, "-IS", "-c",
            f"import signal; held = b'x' * {size}; signal.pause()"]


def get_killed(cgroup):
    assert run(*hog(cgroup, GIB), check=False).returncode == -9


def squeeze(daemon, cgroup):
    """Has the kernel kill the daemon, by taking the rest of its cgroup's memory."""
    with open(f"/proc/{daemon.pid}/oom_score_adj", "w") as score:
        score.write("1000")
    limit = cgroup.path / ("memory.max" if (cgroup.path / "memory.max").exists() else "memory.limit_in_bytes")
    run(*cgroup.wrapper, sys.executable, "-IS", "-c", f"b'x' * {int(limit.read_text())}", check=False)
    assert daemon.wait() == -9


@pytest.fixture(scope="module")
def shared_ceph(module_lab):
    return module_lab.ceph()


@pytest.fixture
def osd(shared_ceph):
    """A real OSD that is stopped, so that a test can start it in a cgroup."""
    shared_ceph["osd.0"].kill()
    return shared_ceph["osd.0"]


def start_in(daemon, cgroup):
    daemon.wrapper = cgroup.wrapper
    return daemon.start()


def test_limits_against_a_real_osds_target(lab, osd):
    parent = lab.cgroup()
    own = parent.child("osd", 3 * GIB)
    agent = lab.agent(start_in(osd, own).cluster)
    found = agent.wait_reason("osd.0", "memory", "BelowTarget", message="3.0 GiB is below osd_memory_target 4.0 GiB")
    assert found["level"] == "critical"
    metrics = agent.metrics()
    assert metrics.value("storvigil_memory_limit_bytes", target="osd.0") == 3 * GIB
    assert metrics.value("storvigil_memory_target_bytes", target="osd.0") == 4 * GIB
    assert 4 * MIB < metrics.value("storvigil_memory_working_set_bytes", target="osd.0") < GIB
    agent.promtool()
    assert agent.cli_json("check", "osd.0", code=1)["targets"][0]["checks"]["memory"]["reason"] == "BelowTarget"

    for limit, reason in ((9 * GIB // 2, "TightForTarget"), (6 * GIB, "Sufficient"), (None, "Unlimited")):
        own.set_limit(limit)
        agent.wait_reason("osd.0", "memory", reason)
    parent.set_limit(3 * GIB)
    agent.wait_reason("osd.0", "memory", "BelowTarget", message=f"{parent.path.name}, or")


def test_a_real_osd_killed_by_its_limit(lab, osd):
    cgroup = lab.cgroup(256 * MIB)
    agent = lab.agent(start_in(osd, cgroup).cluster)
    agent.wait_reason("osd.0", "memory", "BelowTarget")
    squeeze(osd, cgroup)
    agent.wait_reason("osd.0", "daemon", "Down")
    found = agent.wait_reason("osd.0", "memory", "OomKilled", message="under a limit of 256.0 MiB")
    assert found["level"] == "critical"

    cgroup.close()
    agent.restart()
    agent.wait_reason("osd.0", "memory", "OomKilled")
    start_in(osd, lab.cgroup())
    agent.wait_reason("osd.0", "daemon", "Healthy")
    agent.wait_reason("osd.0", "memory", "OomKilled")
    assert agent.metrics().value("storvigil_memory_recent_oom_kills", target="osd.0") == 1


def test_a_kill_is_known_after_the_cgroup_is_gone(lab):
    cgroup = lab.cgroup().child("ceph\\x2dosd@0.service", 64 * MIB)
    daemon = scripted_osd(lab, cgroup, GIB)
    agent = lab.agent(daemon)
    agent.wait_reason("osd.0", "memory", "BelowTarget", message="systemctl set-property 'ceph\\x2dosd@0.service'")
    with agent.frozen():
        squeeze(daemon, cgroup)
        cgroup.close()
    agent.wait_reason("osd.0", "memory", "OomKilled")


def test_the_cgroups_count_stands_in_for_the_kernel_log(lab):
    cgroup = lab.cgroup(64 * MIB)
    daemon = scripted_osd(lab, cgroup, GIB)
    agent = lab.agent(daemon, wrapper=WITHOUT_KERNEL_LOG)
    agent.wait_reason("osd.0", "memory", "BelowTarget")
    squeeze(daemon, cgroup)
    agent.wait_reason("osd.0", "memory", "OomKilled")


def test_the_kills_of_others_are_no_alarm(lab):
    cgroup = lab.cgroup(256 * MIB)
    get_killed(cgroup)
    etcd = lab.etcd(start=False)[0]
    agent = lab.agent(start_in(etcd, cgroup).cluster)
    agent.wait_reason(etcd.target, "memory", "Sufficient")
    get_killed(cgroup)
    assert "OomKilled" not in agent.reasons_during(0.6, etcd.target, "memory")

    with agent.frozen():
        get_killed(cgroup)
        etcd.kill()
    agent.wait_for(lambda: "memory" not in agent.target(etcd.target)["checks"], "drop the memory check")


def test_an_ancestors_limit_is_held_against_its_own_working_set(lab):
    parent = lab.cgroup(GIB)
    etcd = lab.etcd(start=False)[0]
    agent = lab.agent(start_in(etcd, parent.child("etcd")).cluster)
    agent.wait_reason(etcd.target, "memory", "Sufficient", message="limit 1.0 GiB")

    def working_set(name):
        return agent.metrics().value(f"storvigil_memory_{name}_bytes", target=etcd.target)

    lab.spawn(*hog(parent.child("neighbour"), 300 * MIB))
    agent.wait_for(lambda: working_set("limited_working_set") > 300 * MIB + working_set("working_set"), "see the hog")
    parent.set_limit(int(working_set("limited_working_set") * 1.07))
    agent.wait_reason(etcd.target, "memory", "NearLimit", message="an enclosing cgroup's working set")
    assert working_set("working_set") < 150 * MIB


def test_a_limit_below_the_pods_request(lab):
    cgroup = lab.cgroup(2500_000_000)
    agent = lab.agent(scripted_osd(lab, cgroup, GIB, env=["POD_MEMORY_REQUEST=2500000000"]))
    agent.wait_reason("osd.0", "memory", "Sufficient", message="osd_memory_target")
    cgroup.set_limit(2 * GIB)
    agent.wait_reason("osd.0", "memory", "BelowRequest", message="request of 2.3 GiB")


def test_targets_against_the_nodes_memory(lab):
    agent = lab.agent(scripted_osd(lab, lab.cgroup(), RAM * 2 // 3))
    agent.wait_for(lambda: agent.metrics().value("storvigil_memory_target_bytes", target="osd.0"), "learn the target")
    assert agent.check("osd.0", "memory")["reason"] == "Unlimited"
    scripted_osd(lab, lab.cgroup(), RAM * 2, number=1)
    agent.wait_reason("osd.1", "memory", "BelowTarget", message="the node's memory")
    assert agent.wait_reason("osd.0", "memory", "NodeOvercommitted")["level"] == "warning"


def test_a_daemon_in_a_frozen_cgroup_is_not_hung(lab):
    """Whoever paused the container wants it kept."""
    daemon = scripted_osd(lab, lab.cgroup(), GIB)
    unified = next(path for path in (Path("/sys/fs/cgroup/unified"), Path("/sys/fs/cgroup")) if path.exists())
    own = Path(f"/proc/{daemon.pid}/cgroup").read_text().partition("0::/")[2].strip()
    freezer = unified / own / f"{os.environ['LAB_SANDBOX']}.freezer"
    freezer.mkdir()
    lab.callback(freezer.rmdir)
    lab.callback(daemon.kill)
    (freezer / "cgroup.procs").write_text(str(daemon.pid))
    agent = lab.agent(daemon, config={"timeout": "300ms", "hung_after": "1s"})
    agent.wait_reason("osd.0", "daemon", "Healthy")

    (freezer / "cgroup.freeze").write_text("1")
    agent.wait_reason("osd.0", "daemon", "Unresponsive")
    assert agent.reasons_during(2.5, "osd.0") == {"Unresponsive"}
    daemon.signal(signal.SIGSTOP)
    (freezer / "cgroup.freeze").write_text("0")
    agent.wait_reason("osd.0", "daemon", "Hung")
