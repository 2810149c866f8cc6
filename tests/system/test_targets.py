"""Which targets there are, what they are called, and when they leave."""
import shutil
from pathlib import Path

import pytest
from etcd_tools import ScriptedEtcd
from lab import as_user, free_port, holds, osd_replies, proc_status, run, wait_until

OTHER_FSID = "0badcafe-0000-4000-8000-000000000000"
MGR = {"version": {"version": "16.2.15"}}


def events(agent, **wanted):
    return [event for event in agent.get("/v1/events").json()["events"] if wanted.items() <= event.items()]


def wait_targets(agent, *names):
    def attempt():
        assert sorted(agent.targets()) == sorted(names)
        return True

    agent.wait_for(attempt, f"have the targets {names}")


def test_an_osd_that_does_not_come_back_is_down_not_absent(lab):
    osd = lab.replay("ceph-osd.4.asok", osd_replies(4))
    agent = lab.agent(osd)
    agent.wait_reason("osd.4", "daemon", "Healthy")
    agent.stop()
    osd.kill()
    osd.path.unlink()
    assert agent.cli_json("check", code=1)["targets"][0]["checks"]["daemon"]["reason"] == "Down"
    agent.start().wait_reason("osd.4", "daemon", "Down")


def test_a_leftover_is_dormant_until_it_is_expected(lab):
    osd = lab.replay("ceph-osd.4.asok", osd_replies(4))
    osd.kill()
    agent = lab.agent(osd)
    agent.wait_reason("osd.4", "daemon", "Dormant")
    agent.wait_condition("Available", "True")
    agent.wait_http("/healthz", 200)
    agent.cli("check", code=0)
    agent.reload({"expect": ["osd.4", "mon.z", "etcd"]})
    for name in ("osd.4", "mon.z", "etcd"):
        agent.wait_reason(name, "daemon", "Down")
    agent.reload({"expect": None})
    wait_targets(agent, "osd.4")


def test_a_successor_is_starting_before_it_has_a_socket(lab):
    ceph = lab.ceph()
    agent = lab.agent(ceph)
    osd = ceph["osd.0"]
    agent.wait_reason("osd.0", "daemon", "Healthy")
    osd.kill()
    agent.wait_reason("osd.0", "daemon", "Down")
    successor = lab.replay(lab.dir / "elsewhere", {}, argv=["ceph-osd", "-i", "0", "-c", ceph.conf_file])
    agent.wait_reason("osd.0", "daemon", "Starting", message=str(successor.pid))
    agent.hook("live", "osd.0", code=0)
    successor.kill()
    agent.wait_reason("osd.0", "daemon", "Down")

    # The same arguments under a strange account prove nothing, but must never become a kill either.
    stranger = lab.replay(lab.mkdir("user") / "none", {}, argv=["ceph-osd", "-i", "0"], uid=1000, start=False)
    shutil.chown(stranger.path.parent, 1000)
    stranger.start()
    assert agent.wait_reason("osd.0", "daemon", "PermissionDenied", message=str(stranger.pid))["level"] == "unknown"
    agent.hook("live", "osd.0", code=0)


def test_another_clusters_daemon_does_not_keep_ours_from_being_down(lab):
    shutil.chown(home := lab.mkdir("foreign"), 1000)
    lab.replay(home / "socket", {}, argv=["ceph-osd", "-i", "4"], uid=1000)
    osd = lab.replay("ceph-osd.4.asok", osd_replies(4))
    agent = lab.agent(osd)
    agent.wait_reason("osd.4", "daemon", "Healthy")
    osd.kill()
    agent.wait_reason("osd.4", "daemon", "Down")


def test_a_removed_socket_is_missing_and_stays_so_across_a_restart(lab):
    osd = lab.replay("ceph-osd.4.asok", osd_replies(4))
    agent = lab.agent(osd)
    agent.wait_reason("osd.4", "daemon", "Healthy")
    osd.path.unlink()
    agent.wait_reason("osd.4", "daemon", "SocketMissing")
    agent.restart()
    agent.wait_reason("osd.4", "daemon", "SocketMissing")


def test_two_running_daemons_of_one_name_both_stay(lab):
    first = lab.replay("5ca1ab1e-0000-4000-8000-000000000000/ceph-osd.0.asok", osd_replies(0))
    second = lab.replay(f"{OTHER_FSID}/ceph-osd.0.asok", osd_replies(0, fsid=OTHER_FSID), start=False)
    agent = lab.agent(first, second)
    agent.wait_reason("osd.0", "daemon", "Healthy")
    second.start()
    agent.wait_reason("osd.0@0badcafe", "daemon", "Healthy")
    first.kill()
    agent.wait_reason("osd.0", "daemon", "Down")
    agent.restart()
    agent.wait_reason("osd.0", "daemon", "Down")
    assert agent.wait_reason("osd.0@0badcafe", "daemon", "Healthy")
    first.start()
    agent.wait_reason("osd.0", "daemon", "Healthy")
    wait_targets(agent, "osd.0", "osd.0@0badcafe")


def test_a_reinstalled_cluster_takes_the_names(lab):
    def all_ready_in(cluster):
        return {name: (target.get("fsid"), target["ready"]) for name, target in agent.targets().items()} == {
            name: (cluster.fsid, True) for name in ("mon.a", "osd.0")}

    old = lab.ceph()
    agent = lab.agent(config={"discover": True})
    wait_until(lambda: all_ready_in(old), "the first cluster")
    for daemon in old:
        daemon.kill()
    for name in ("mon.a", "osd.0"):
        agent.wait_reason(name, "daemon", "Down")
    new = lab.ceph()
    wait_until(lambda: all_ready_in(new), "the second cluster under the same names")
    agent.hook("live", "osd.0", code=0)


def test_a_mgr_retires_but_not_in_maintenance_and_an_osd_never(lab):
    mgr, osd = lab.replay("ceph-mgr.q.asok", MGR), lab.replay("ceph-osd.4.asok", osd_replies(4))
    agent = lab.agent(mgr, config={"retire_after": "300ms"})
    agent.wait_reason("mgr.q", "daemon", "Standby")
    agent.wait_reason("osd.4", "daemon", "Healthy")
    agent.cli("maintenance", "on", code=0)
    mgr.kill()
    osd.kill()
    agent.wait_reason("mgr.q", "daemon", "Down")
    holds(lambda: "mgr.q" in agent.targets(), 1)
    agent.cli("maintenance", "off", code=0)
    wait_targets(agent, "osd.4")
    assert len(events(agent, target="mgr.q", reason="Retired")) == 1
    assert not agent.metrics().find("storvigil_target_live", target="mgr.q")

    agent.restart()
    agent.wait_reason("osd.4", "daemon", "Down")
    assert mgr.path.exists() and "mgr.q" not in agent.targets()
    mgr.start()
    agent.wait_reason("mgr.q", "daemon", "Standby")


def test_what_leaves_the_configuration_leaves_the_status(lab):
    osd = lab.replay("ceph-osd.4.asok", osd_replies(4))
    agent = lab.agent(osd, config={"directories": [{"name": "b", "path": lab.mkdir(), "owner": "0:0"}]})
    since = agent.wait_reason("osd.4", "daemon", "Healthy")["since"]
    agent.wait_reason("dir.b", "ownership", "Correct")
    agent.reload({"directories": None})
    wait_targets(agent, "osd.4")
    assert agent.check("osd.4")["since"] == since
    assert len(events(agent, target="osd.4", check="daemon")) == 1
    agent.reload({"ceph": None})
    wait_targets(agent)


def test_a_configured_etcd_absorbs_the_discovered_one(lab):
    member = lab.etcd()[0]
    agent = lab.agent(config={"discover": True})
    agent.wait_reason("etcd.m0", "daemon", "Healthy")
    agent.reload({"etcd": [{"name": "main", "url": member.url.replace("127.0.0.1", "localhost")}]})
    agent.wait_reason("etcd.main", "daemon", "Healthy")
    assert [name for name in agent.targets() if name.startswith("etcd")] == ["etcd.main"]
    assert agent.target("etcd.main")["pid"] == member.pid
    member.kill()
    agent.wait_reason("etcd.main", "daemon", "Down", message="has ended")
    agent.hook("live", "etcd", code=1)


def test_an_etcd_known_only_by_url_is_down_at_the_fifth_refusal(lab):
    agent = lab.agent(config={"etcd": [{"name": "far", "url": "http://127.0.0.1:1"}]})
    agent.wait_reason("etcd.far", "daemon", "Down")
    assert [event["reason"] for event in events(agent, check="daemon")] == ["Unresponsive", "Down"]
    assert agent.cli_json("check", code=1)["targets"][0]["checks"]["daemon"]["reason"] == "Down"


def test_a_users_program_called_etcd_is_no_target(lab):
    program = shutil.copy("/bin/sh", lab.dir / "etcd")
    command = [program, "-c", "sleep 600; :", "--data-dir", "/etc"]
    lab.spawn(*command, wrapper=as_user(1000), comm="etcd")
    lab.spawn(*command, wrapper=["unshare", "--user", "--map-root-user"], comm="etcd")
    # As a link named etcd to su or sudo would be, while that waits for a password.
    set_uid = Path(shutil.copy("/bin/bash", lab.mkdir("set-uid") / "etcd"))
    set_uid.chmod(0o4755)
    raised = lab.spawn(set_uid, "-p", *command[1:], wrapper=as_user(1000), comm="etcd")
    assert proc_status(raised.pid)["Uid"].split()[:2] == ["1000", "0"]
    status = lab.agent(config={"discover": True, "repair": True}, start=False).cli_json("check")
    assert not [target for target in status["targets"] if target["kind"] == "etcd"]


def test_an_ignored_target_is_shown_but_does_not_count(lab):
    agent = lab.agent(config={"expect": ["osd.9"], "ignore": ["osd.*"]})
    assert agent.wait_reason("osd.9", "daemon", "Down")["ignored"]
    agent.wait_condition("Available", "True")
    agent.wait_http("/readyz", 200)
    agent.reload({"ignore": ["osd.9/memory"]})
    assert agent.wait_condition("Available", "False")["message"] == "osd.9 is down"


def test_a_configured_grpc_port_gives_way_to_the_daemons_http_port(lab):
    scripted, grpc_url = lab.own(ScriptedEtcd()), f"http://127.0.0.1:{free_port()}"
    lab.replay("unused", {}, argv=["etcd", "--name=scripted", f"--data-dir={lab.mkdir('data')}",
                                   f"--listen-client-urls={grpc_url}", f"--listen-client-http-urls={scripted.url}"])
    lab.agent(config=scripted.agent_config(url=grpc_url)).wait_reason(scripted.target, "daemon", "Healthy")


@pytest.mark.parametrize("known_by", ["directory", "url"])
def test_a_single_pass_waits_for_the_quota_that_only_etcd_knows(lab, known_by):
    etcd = lab.etcd()[0]
    entry = etcd.entry() if known_by == "directory" else {"name": etcd.name, "url": etcd.url}
    alone = ["unshare", "--pid", "--fork", "--mount-proc"] if known_by == "url" else []
    agent = lab.agent(config={"etcd": [entry], "timeout": "10s"}, start=False)
    for _ in range(5):
        assert "quota" in agent.cli_json("check", wrapper=alone)["targets"][0]["checks"]["space"]["message"]


def test_an_expected_etcd_that_is_nowhere_fails_every_route(lab):
    agent = lab.agent(config={"expect": ["etcd"]})
    agent.wait_reason("etcd", "daemon", "Down")
    agent.wait_for(lambda: agent.status()["firstPassOver"], "end its first pass")
    assert [agent.get(path).status for path in ("/readyz", "/healthz", "/livez/etcd", "/readyz/etcd")] == [503] * 4
    assert agent.metrics().value("storvigil_target_ready", target="etcd") == 0
    agent.cli("status", code=1)
    agent.cli("check", "etcd", code=1)


@pytest.mark.parametrize("scope", [(), ("osd.4",)])
def test_maintenance_is_announced_once_and_outlasts_a_restart(lab, scope):
    agent = lab.agent(config={"expect": ["osd.4"]})
    agent.wait_reason("osd.4", "daemon", "Down")
    agent.cli("maintenance", "on", *scope, "--for", "1h", "--reason", "a new disk", code=0)
    agent.wait_for(lambda: events(agent, reason="MaintenanceOn"), "announce it")
    agent.restart()
    agent.wait_reason("osd.4", "daemon", "Down")
    holds(lambda: agent.get("/livez/osd.4").status == 200 and not events(agent, type="maintenance"), 0.5)

    # Requests that cannot be read leave the last ones standing.
    agent.stop()
    control = agent.state_dir / "control"
    control.rename(agent.state_dir / "aside")
    control.symlink_to("control")
    agent.start().wait_reason("osd.4", "daemon", "Down")
    agent.hook("live", "osd.4", code=0)
    agent.wait_log("cannot read the requests")

    agent.stop()
    control.unlink()
    agent.start().wait_for(lambda: events(agent, reason="MaintenanceOff"), "announce its end")
    agent.wait_http("/livez/osd.4", 503)


def test_a_rename_that_cannot_be_written_holds_up_no_other_request(lab):
    disk = lab.mount("-t", "tmpfs", "-o", "size=64k", "none", lab.dir / "small")
    member = lab.etcd()[0]
    agent = lab.agent(config={"discover": True, "state_dir": disk})
    agent.wait_reason("etcd.m0", "daemon", "Healthy")
    agent.cli("maintenance", "on", "etcd.m0", code=0)
    agent.cli("maintenance", "on", code=0)
    lab.mount("--bind", disk / "control", disk / "control")
    run("mount", "-o", "remount,bind,ro", disk / "control")
    agent.reload({"etcd": [member.entry(name="main")]})
    agent.wait_reason("etcd.main", "daemon", "Healthy")
    writable = lab.mount("--bind", disk, lab.mkdir("writable"))
    next(path for path in (writable / "control").iterdir() if '"target":""' in path.read_text()).unlink()
    agent.wait_for(lambda: "maintenance" not in agent.status(), "end the node's maintenance")
    assert "maintenance" in agent.target("etcd.main")
