"""Real daemons are found with no configuration, however they were installed."""
import os
import shutil
import socket

import pytest
from lab import Layout, installers, osd_replies, wait_until

DISCOVER = {"discover": None}


def assert_found(agent, cluster, layout):
    report = agent.cli_json("check", code=0)
    targets = {target["name"]: target for target in report["targets"]}
    assert targets.keys() == cluster.daemons.keys()
    for daemon in cluster:
        target = targets[daemon.name]
        assert target["ready"], target
        assert {key: target.get(key) for key in ("layout", "pid", "dataDir", "socket", "fsid", "clusterId")} == {
            "layout": layout, "pid": daemon.pid, "dataDir": str(daemon.data_dir), "socket": str(daemon.socket),
            "fsid": cluster.fsid, "clusterId": cluster.fsid}
        if hasattr(daemon, "cgroup"):
            assert target["cgroup"].endswith("/" + daemon.cgroup.path.name)
        assert target["checks"]["ownership"]["reason"] == "Correct", target["checks"]
    for name in ("Available", "Upgradeable"):
        assert [condition["status"] for condition in report["conditions"] if condition["type"] == name] == ["True"]


def stop_unwatched(lab, daemon):
    """The verdict of an agent that never saw the daemon run."""
    daemon.kill()
    return lab.agent(config=DISCOVER, start=False)


def daemon_reason(agent, name):
    return agent.cli_json("check", name)["targets"][0]["checks"]["daemon"]["reason"]


def test_packages_under_another_cluster_name(lab):
    cluster = lab.ceph(mgrs=1, rgws=1, layout=Layout(), name="my-site")
    assert_found(lab.agent(config=DISCOVER, start=False), cluster, "package")

    for daemon in cluster.of_kind("mgr", "osd"):
        daemon.kill()
        daemon.socket.unlink()
    agent = lab.agent(config=DISCOVER, start=False)
    assert [daemon_reason(agent, name) for name in ("osd.0", "mgr.x")] == ["Dormant", "Dormant"]
    installers.enable(lab, "ceph-osd@0.service", "ceph-osd.target", root="/run")
    assert [daemon_reason(agent, name) for name in ("osd.0", "mgr.x")] == ["Down", "Dormant"]


def test_cephadm(lab):
    cluster = installers.cephadm(lab, mgrs=1, mdss=1, rgws=1)
    assert_found(lab.agent(config=DISCOVER, start=False), cluster, "cephadm")
    assert daemon_reason(stop_unwatched(lab, cluster["osd.0"]), "osd.0") == "Down"


@pytest.mark.parametrize("host_sockets", [True, False], ids=["1.11", "1.10"])
def test_rook(lab, host_sockets):
    cluster = installers.rook(lab, host_sockets, mgrs=1)
    agent = lab.agent(config=DISCOVER, start=False)
    assert_found(agent, cluster, "rook")

    mgr, osd = cluster["mgr.x"], cluster["osd.0"]
    agent.start().wait_reason("mgr.x", "daemon", "Healthy")
    mgr.kill()
    agent.wait_reason("mgr.x", "daemon", "Down")
    shutil.rmtree(mgr.pod)
    agent.wait_reason("mgr.x", "daemon", "Dormant")

    newcomer = stop_unwatched(lab, osd)
    assert daemon_reason(newcomer, "osd.0") == "Down"
    shutil.rmtree(osd.pod)
    assert daemon_reason(newcomer, "osd.0") == "Dormant"
    osd.pod.mkdir()
    (osd.pod / "etc-hosts").touch()
    osd.start()
    agent.wait_for(lambda: agent.target("osd.0")["ready"] and agent.target("osd.0")["pid"] == osd.pid, "follow it")


def test_microceph(lab):
    cluster = installers.microceph(lab)
    assert_found(lab.agent(config=DISCOVER, start=False), cluster, "microceph")
    assert daemon_reason(stop_unwatched(lab, cluster["osd.0"]), "osd.0") == "Down"


def test_two_clusters_with_the_same_daemon_names(lab):
    first = installers.cephadm(lab, osds=0)
    agent = lab.agent(config=DISCOVER)
    agent.wait_reason("mon.a", "daemon", "Healthy")
    second = installers.cephadm(lab, osds=0)
    newcomer = f"mon.a@{second.fsid[:8]}"
    agent.wait_reason(newcomer, "daemon", "Healthy")
    assert {name: target["pid"] for name, target in agent.targets().items()} == {
        "mon.a": first["mon.a"].pid, newcomer: second["mon.a"].pid}

    second["mon.a"].kill()
    agent.wait_reason(newcomer, "daemon", "Down")
    agent.hook("live", "mon.a", code=0)


def test_a_daemon_in_an_unusual_place_is_found_by_its_process(lab):
    cluster = lab.ceph(osds=0)
    target = lab.agent(config=DISCOVER, start=False).cli_json("check", code=0)["targets"][0]
    assert (target["name"], target["dataDir"]) == ("mon.a", str(cluster["mon.a"].data_dir))
    assert lab.agent(start=False).cli_json("check", code=0)["targets"] == []


def test_a_system_directory_does_not_become_a_daemons_own(lab):
    own, general = lab.mkdir("logs"), lab.claim("/var/spool")
    general.mkdir(exist_ok=True)
    for number, logs in enumerate((own, general)):
        lab.replay(lab.dir / f"ceph-osd.{number}.asok", osd_replies(number),
                   argv=["ceph-osd", "-i", str(number), f"--log-file={logs}/osd.log"])
    agent = lab.agent(config=DISCOVER)
    for name in ("osd.0", "osd.1"):
        agent.wait_reason(name, "daemon", "Healthy")
    agent.stop()
    saved = (agent.state_dir / "state.json").read_text()
    assert str(own) in saved and str(general) not in saved


def test_a_sockets_name_cannot_add_a_row_to_the_kernels_table(lab):
    """The kernel prints names as they are, line breaks too."""
    osd = lab.replay(lab.dir / "admin.asok", osd_replies(7), argv=["ceph-osd", "-i", "7"])
    other = lab.socket(lab.dir / "other.asok", osd_replies(7, "stopping"))
    os.chown(other.path, 1000, 1000)
    row = f"0: 2 0 00010000 1 1 {os.stat(f'/proc/{osd.pid}/fd/3').st_ino} {other.path}"
    # The table is in the order of a hash, so of this many rows one comes before the true one.
    for number in range(200):
        name = f"{lab.dir}/{number}\n{row}"
        os.makedirs(os.path.dirname(name))
        lab.own(socket.socket(socket.AF_UNIX)).bind(name)
    target = lab.agent(config=DISCOVER, start=False).cli_json("check")["targets"][0]
    assert (target["socket"], target["ready"]) == (str(osd.path), True)


@pytest.mark.parametrize("install", [lambda lab: lab.ceph(layout=Layout()), installers.cephadm],
                         ids=["packages", "cephadm"])
def test_an_agent_that_is_not_root_says_so(lab, install):
    install(lab)
    agent = lab.agent(config=DISCOVER, uid=1000)
    for name in ("mon.a", "osd.0"):
        assert "as root" in agent.wait_reason(name, "daemon", "PermissionDenied")["message"]
        agent.hook("live", name, code=0)


def test_a_daemon_that_forks_into_the_background(lab):
    cluster = lab.ceph(osds=0, start=False, layout=Layout())
    mon, agent = cluster["mon.a"], lab.agent(config=DISCOVER)
    pid_file = cluster.layout.run / "mon.pid"
    lab.callback(lambda: mon.signal(9))
    lab.spawn(*mon.command(["--pid-file", pid_file])).wait()
    mon.pid = int(wait_until(pid_file.read_text))
    agent.wait_reason("mon.a", "daemon", "Healthy")
    assert {name: target["pid"] for name, target in agent.targets().items()} == {"mon.a": mon.pid}
    assert "Down" not in agent.log()
