"""`safe-to-stop` on real clusters. Each agent watches only the daemons that its node would have."""
import itertools
import json
import os

import pytest
from lab import binary, is_alive, osd_replies, release, run, wait_until


def ask(agent, verdict, *args):
    """Returns all the reasons as one text."""
    __tracebackhide__ = True
    answer = agent.cli_json("safe-to-stop", *args, code=0 if verdict == "yes" else 1)
    assert answer["verdict"] == verdict, answer
    return "\n".join(f"{reason['part']}: {reason['message']}" for reason in answer["reasons"])


def ceph_node(lab, ceph, *names, command=None, start=False):
    """The node's socket directory holds hard links, so call relink() after a daemon's restart."""
    directory = lab.mkdir("node")
    agent = lab.agent(start=False, config={"timeout": "5s", "ceph": {"socket_dirs": [directory],
                                                                     "command": command or ceph.cli}})

    def relink():
        for socket in (ceph[name].socket for name in names):
            (directory / socket.name).unlink(missing_ok=True)
            wait_until(lambda: os.link(socket, directory / socket.name) or True, "the socket")

    agent.relink = relink
    relink()
    return agent.start() if start else agent


def test_a_node_with_nothing_may_stop(lab):
    assert lab.agent(start=False).cli("safe-to-stop", code=0).stdout.startswith("yes: ")


@pytest.fixture(scope="module")
def shared_etcd(module_lab):
    return module_lab.etcd(3)


@pytest.fixture
def etcd(shared_etcd):
    return shared_etcd.heal()


def test_a_rolling_restart_of_etcd_keeps_quorum(lab, etcd):
    agents = [lab.agent(member, config={"timeout": "5s"}) for member in etcd]
    for member, agent in zip(etcd, agents):
        ask(agent, "yes", "--wait")
        member.stop()
        for other in etcd:
            if other is not member:
                assert other.running and other.etcdctl("--command-timeout=30s", "get", "key") == ""
        member.start(wait=False)
        agent.cli("wait", "etcd", code=0)
        assert member.ready()


def test_etcd_with_a_member_down_may_not_stop(lab, etcd):
    agent, broken = lab.agent(etcd[0], start=False), lab.agent(etcd[2], start=False)
    ask(agent, "yes", "--wait")
    with etcd[1].frozen():
        assert agent.cli_json("safe-to-stop", code=1)["verdict"] != "yes"
    ask(agent, "yes", "--wait")
    etcd[2].stop()
    etcd.leader()
    assert "m2 is not healthy" in ask(agent, "no")
    assert "down already" in ask(broken, "yes")
    ask(agent, "no", "--wait", "--timeout", "700ms")

    waiter = lab.spawn(binary(), "safe-to-stop", "--wait", "--config", agent.config_file)
    waiter.wait_for(lambda: "waiting: etcd" in waiter.log(), "say what it waits for")
    etcd[2].start()
    assert waiter.wait() == 0


def test_etcd_members_of_one_node_stop_together(lab, etcd):
    assert "1 of 3 voters" in ask(lab.agent(etcd[0], etcd[1], start=False, config={"timeout": "5s"}), "no")


def test_a_daemon_that_would_not_come_back_may_not_stop(lab, etcd):
    database = etcd[0].data_dir / "member/snap/db"
    os.chown(database, 0, 0)
    lab.callback(os.chown, database, etcd[0].uid, etcd[0].uid)
    assert "not everything would come back" in ask(lab.agent(etcd[0], start=False), "no")


@pytest.fixture(scope="module")
def shared_ceph(module_lab):
    ceph = module_lab.ceph(mons=3, mgrs=1, osds=3, conf={"global": {
        "osd_pool_default_size": 3, "osd_pool_default_min_size": 2, "mgr_stats_period": 1}})
    ceph.ceph("osd", "pool", "create", "data", 8)
    return ceph


@pytest.fixture
def ceph(shared_ceph):
    shared_ceph.heal()
    return shared_ceph


def wait_clean(ceph):
    """The mgr adds a pool of its own, some time after ours, unless its modules do not load, as in Debian's Ceph 18."""
    def clean():
        pgs = ceph.ceph_json("pg", "ls").get("pg_stats", [])
        complete = len(pgs) > 8 or (len(pgs) == 8 and "'devicehealth' has failed" in ceph.ceph("health", "detail"))
        return complete and all(pg["state"] == "active+clean" and len(pg["acting"]) == 3 for pg in pgs)

    wait_until(clean, "every PG to be clean", timeout=120, period=0.5)


def test_any_one_osd_may_stop_and_no_two(lab, ceph):
    wait_clean(ceph)
    osds = [osd.name for osd in ceph.of_kind("osd")]
    for name in osds:
        assert f"{name} may stop" in ask(ceph_node(lab, ceph, name), "yes")
    for pair in itertools.combinations(osds, 2):
        assert f"{', '.join(pair)} may not stop" in ask(ceph_node(lab, ceph, *pair), "no")


def test_a_wrong_yes_from_ceph_is_caught(lab, ceph):
    wait_clean(ceph)
    liar = ["sh", "-c", 'case "$*" in *ok-to-stop*) echo \'{"ok_to_stop":true}\';; *) exec "$@";; esac', "-", *ceph.cli]
    assert "although Ceph says so" in ask(ceph_node(lab, ceph, "osd.0", "osd.1", command=liar), "no")


def test_osds_of_another_cluster_are_unknown(lab, ceph):
    stranger = lab.socket("ceph-osd.7.asok", osd_replies(7))
    agent = lab.agent(stranger, start=False, config={"ceph": {"command": ceph.cli}})
    assert f"reaches the cluster {ceph.fsid}" in ask(agent, "unknown")


def test_a_failing_ceph_command_is_unknown(lab):
    agent = lab.agent(lab.socket("ceph-osd.7.asok", osd_replies(7)), start=False)
    refusal = ["sh", "-c", 'printf "a\\nno key for $1\\033\\n" >&2; exit 13', "-", "{fsid}", "--key=hush"]
    for command, cause in ((["/missing"], "No such file"), (["echo", "$(id);"], "not JSON"),
                           (refusal, "no key for 5ca1ab1e-0000-4000-8000-000000000000?")):
        agent.configure({"ceph": {"command": command}})
        reasons = ask(agent, "unknown")
        assert cause in reasons and "hush" not in reasons
    agent.configure({"ceph": {"command": ["sh", "-c", f"sleep 600 & echo $! >{lab.dir}/pid; wait"]}})
    assert "no answer in 1s" in ask(agent, "unknown", "--ceph-timeout", "1s")
    wait_until(lambda: not is_alive(int((lab.dir / "pid").read_text())), "the command's child to be killed")


def test_a_mon_that_is_lost_from_sight_meanwhile_is_not_a_yes(lab, ceph):
    mon = ceph_node(lab, ceph, "mon.a").config["ceph"]["socket_dirs"][0]
    osd = lab.socket("ceph-osd.7.asok", osd_replies(7))
    spoiler = ["sh", "-c", f"rm -r {mon} && ln -s {mon} {mon}"]
    agent = lab.agent(start=False, config={"ceph": {"socket_dirs": [mon, osd.path.parent], "command": spoiler}})
    assert f"node: the quorum cannot be judged: cannot read {mon}" in ask(agent, "unknown")


def test_many_osds_are_probed_once_and_named_briefly(lab):
    osds = [lab.socket(f"ceph-osd.{number}.asok", osd_replies(number)) for number in range(100, 160)]
    reasons = ask(lab.agent(*osds, start=False, config={"timeout": "30s", "ceph": {"command": ["true"]}}), "unknown")
    assert "osd.111 and 48 more may stop" in reasons
    assert [request["prefix"] for request in osds[0].requests].count("help") == 1


def test_ceph_accepts_the_endpoints(lab, ceph):
    agent = ceph_node(lab, ceph, "mon.a")
    mons = ceph.of_kind("mon")
    assert agent.cli("endpoints", "ceph", "--format", "rook", code=0).stdout.strip() == ",".join(
        f"{mon.id}=127.0.0.1:{mon.port}" for mon in mons)
    (lab.dir / "ceph.conf").write_text(agent.cli("endpoints", "ceph", "--format", "ceph.conf", code=0).stdout)
    for where in (["--conf", lab.dir / "ceph.conf"],
                  ["--conf", "/dev/null", "--mon-host", agent.cli("endpoints", "ceph", code=0).stdout.strip()]):
        status = run(release().bin / "ceph", *where, "--auth-client-required=none", "--ms-mon-client-mode=crc", "-s",
                     "--format=json")
        assert json.loads(status.stdout)["fsid"] == ceph.fsid


def test_a_mon_that_has_only_just_died_is_noticed(lab, ceph):
    agent = ceph_node(lab, ceph, "mon.a")
    agent.configure({"timeout": "1s"})
    ask(agent, "yes", "--wait")
    with ceph["mon.c"].frozen():
        assert "c is down or out of quorum" in ask(agent, "no")
    ask(agent, "yes", "--wait")
    ceph["mon.c"].kill()
    ask(agent, "no")


def test_a_rolling_restart_of_mons_keeps_quorum(lab, ceph):
    mons = ceph.of_kind("mon")
    agents = [ceph_node(lab, ceph, mon.name, start=True) for mon in mons]
    for mon, agent in zip(mons, agents):
        ask(agent, "yes", "--wait")
        others = {other.id for other in mons if other is not mon}
        assert others <= set(ceph.ceph_json("quorum_status")["quorum_names"])
        mon.restart(wait=False)
        agent.relink()
        agent.cli("wait", mon.name, code=0)
        assert mon.id in ceph.ceph_json("quorum_status")["quorum_names"]
