"""A state file that comes late, a reload that outruns discovery, and a dead mount that the operator steers around."""
import json
import time

from host_faults import asan, hanging
from identity import DISCOVER, settles_on
from lab import osd_replies


def stuck_agent(lab, *watched, **options):
    return lab.agent(*watched, env=asan("detect_leaks=0"), **options)  # that check waits for every thread to stop


def test_a_state_file_that_comes_late_loses_nothing(lab):
    dead, forgotten, running = (lab.replay(f"ceph-osd.{number}.asok", osd_replies(number)) for number in (4, 5, 6))
    agent = stuck_agent(lab, dead)
    settles_on(agent, {"osd.4": "Healthy", "osd.5": "Healthy", "osd.6": "Healthy"})
    dead.kill()
    forgotten.kill()
    agent.wait_reason("osd.4", "daemon", "Down")
    agent.wait_reason("osd.5", "daemon", "Down")
    agent.cli("forget", "osd.5", code=0)
    agent.wait_for(lambda: not list((agent.state_dir / "control").iterdir()), "save that it is forgotten")
    agent.stop()

    with hanging(agent.state_dir):
        agent.start().wait_reason("osd.6", "daemon", "Healthy")
        agent.wait_reason("osd.4", "daemon", "Dormant")
    settles_on(agent, {"osd.4": "Down", "osd.6": "Healthy"})
    agent.wait_log("osd.4 daemon: Down")
    assert "discoveryProblem" not in agent.status()


def test_a_late_state_file_tells_what_a_daemon_now_run_as_root_ran_as(lab):
    osd = lab.replay("ceph-osd.4.asok", osd_replies(4))
    agent = stuck_agent(lab, osd)
    agent.wait_reason("osd.4", "daemon", "Healthy")
    agent.stop()
    state = agent.state_dir / "state.json"
    assert '"ranAs":"0:0"' in state.read_text()
    state.write_text(state.read_text().replace('"ranAs":"0:0"', '"ranAs":"167:167"'))
    with hanging(agent.state_dir):
        agent.start().wait_reason("osd.4", "daemon", "Healthy")
        agent.wait_log("reading the state")
    agent.wait_for(lambda: "discoveryProblem" not in agent.status(), "take the state in")
    agent.stop()
    assert '"ranAs":"167:167"' in state.read_text()


def test_a_late_state_file_outranks_a_start_under_the_wrong_account(lab):
    osd = lab.replay("ceph-osd.4.asok", osd_replies(4), argv=["ceph-osd", "-i", "4"], uid=167, start=False)
    osd.path.parent.chmod(0o777)
    agent = stuck_agent(lab, osd.start(), config=DISCOVER)
    agent.wait_reason("osd.4", "daemon", "Healthy")
    state = agent.state_dir / "state.json"
    agent.wait_for(lambda: '"ranAs":"167:167"' in state.read_text(), "save the account")
    agent.stop()
    osd.kill()
    lab.replay("unlisted", {}, argv=["ceph-osd", "-i", "4"], uid=64045)
    with hanging(agent.state_dir):
        agent.start().wait_reason("osd.4", "daemon", "Starting")
    agent.wait_for(lambda: "discoveryProblem" not in agent.status(), "take the state in")
    agent.stop()
    assert '"ranAs":"167:167"' in state.read_text()


def test_a_late_state_file_brings_what_the_checks_had_noted(lab):
    osd = lab.replay("ceph-osd.4.asok", osd_replies(4))
    agent = stuck_agent(lab, osd)
    agent.wait_reason("osd.4", "daemon", "Healthy")
    agent.stop()
    state = json.loads((agent.state_dir / "state.json").read_text())
    state["targets"][0]["notes"]["memory"] = {"oom": {"kills": 1, "last": time.strftime("%FT%TZ", time.gmtime())}}
    (agent.state_dir / "state.json").write_text(json.dumps(state))
    with hanging(agent.state_dir):
        agent.start().wait_reason("osd.4", "daemon", "Healthy")
    agent.wait_reason("osd.4", "memory", "OomKilled")


def test_a_state_file_that_does_not_come_is_no_healthy_node(lab):
    agent = stuck_agent(lab, config={"timeout": "200ms"})
    agent.wait_condition("Available", "True")
    agent.stop()
    with hanging(agent.state_dir):
        assert "state" in agent.cli_json("check", code=1, env=asan("detect_leaks=0"))["discoveryProblem"]
        agent.start().wait_for(lambda: agent.condition("Available")["reason"] == "DiscoveryFailed", "doubt")
    agent.wait_condition("Available", "True")


def test_a_save_that_hangs_is_reported(lab):
    osd = lab.replay("ceph-osd.4.asok", osd_replies(4))
    agent = stuck_agent(lab, osd)
    agent.wait_reason("osd.4", "daemon", "Healthy")
    with hanging(agent.state_dir):
        osd.kill()
        agent.wait_for(lambda: "stuck" in agent.status().get("stateProblem", ""), "report the save")
    agent.wait_for(lambda: "stateProblem" not in agent.status(), "save again")


def test_a_reload_does_not_call_down_what_it_has_not_looked_for(lab):
    osd, slow = lab.replay("ceph-osd.4.asok", osd_replies(4)), lab.mkdir("slow")
    agent = stuck_agent(lab, config={"timeout": "1m"})
    agent.wait_http("/readyz", 200)
    with hanging(slow):
        agent.reload({"ceph": {"socket_dirs": [slow, osd.path.parent]}, "expect": ["osd.4"]})
        assert agent.reasons_during(0.5, "osd.4", "daemon") == {"Pending"}
    agent.wait_reason("osd.4", "daemon", "Healthy")
    assert "Down" not in agent.log()


def test_a_reload_frees_discovery_from_a_dead_mount(lab):
    osd, dead = lab.replay("ceph-osd.4.asok", osd_replies(4), start=False), lab.mkdir("dead")
    agent = stuck_agent(lab, config={"ceph": {"socket_dirs": [dead]}})
    with hanging(dead):
        agent.wait_log("socket directories is stuck")
        agent.reload()
        assert "stuck" in agent.status()["discoveryProblem"]
        osd.start()
        agent.reload({"ceph": {"socket_dirs": [osd.path.parent]}})
        agent.wait_reason("osd.4", "daemon", "Healthy")
        agent.wait_condition("Available", "True")


def test_a_reload_frees_a_check_from_a_dead_mount(lab):
    entry = {"name": "b", "path": lab.mkdir("dead"), "owner": "0:0"}
    agent = stuck_agent(lab, config={"directories": [entry]})
    agent.wait_reason("dir.b", "ownership", "Correct")
    with hanging(entry["path"]):
        agent.wait_reason("dir.b", "ownership", "Stale")
        agent.reload({"directories": [{**entry, "path": lab.mkdir("sound")}]})
        agent.wait_reason("dir.b", "ownership", "Correct")
