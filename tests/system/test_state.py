"""What outlives the agent, and what a bad state directory does to it."""
import json
import random
import time
from pathlib import Path

import pytest
from identity import wait_past
from lab import osd_replies, proc_status, run, wait_until
from lab.trees import filesystem, frozen


def saved(agent):
    return json.loads((agent.state_dir / "state.json").read_text())


def times(status):
    """With their reasons, since an earlier verdict can have the same time to the second."""
    found = {condition["type"]: (condition["lastTransitionTime"], condition["reason"])
             for condition in status["conditions"]}
    daemons = {target["name"]: target["checks"].get("daemon", {}) for target in status["targets"]}
    return found | {name: (daemon.get("since"), daemon.get("reason")) for name, daemon in daemons.items()}


def settled(agent):
    def attempt():
        status = agent.status()
        assert status["firstPassOver"] and all(c["status"] != "Unknown" for c in status["conditions"]), status
        return status

    return agent.wait_for(attempt, "end its first pass")


@pytest.fixture
def osd(lab):
    return lab.replay("ceph-osd.4.asok", osd_replies(4))


@pytest.mark.parametrize("kills", [12, pytest.param(200, marks=pytest.mark.slow)])
def test_kills_at_random_moments_lose_nothing(lab, osd, kills):
    dead = lab.replay("ceph-osd.5.asok", osd_replies(5))
    agent = lab.agent(osd, config={"timeout": "30s"})
    agent.wait_reason("osd.5", "daemon", "Healthy")
    dead.kill()
    dead.path.unlink()
    agent.wait_reason("osd.5", "daemon", "Down")
    agent.cli("maintenance", "on", "osd.5", "--reason", "new disk", code=0)
    before = times(settled(agent))
    wait_until(lambda: times(saved(agent)) == before, "the save")
    wait_past(max(since for since, _ in before.values()))

    dice = random.Random(19926)
    for _ in range(kills):
        agent.kill()
        agent.start(wait=False)
        time.sleep(dice.uniform(0, 0.25))  # the moment of the kill, not a wait: each start saves the state
    agent.kill()
    agent.start()
    assert times(settled(agent)) == before
    assert agent.target("osd.5")["maintenance"]["reason"] == "new disk"
    assert not list(agent.state_dir.glob("*unreadable*"))


def test_conditions_keep_their_saved_values_until_the_first_pass_ends(lab, osd):
    agent = lab.agent(osd, config={"timeout": "1h"})
    available = agent.wait_condition("Available", "True")
    agent.stop()
    with osd.frozen():
        agent.start().wait_reason("osd.4", "daemon", "Pending")
        assert not agent.status()["firstPassOver"]
        assert agent.condition("Available") == available
        assert agent.get("/readyz").status == 503
    agent.wait_http("/readyz", 200)


def test_degraded_is_raised_after_two_minutes_and_survives_a_restart(lab):
    agent = lab.agent(config={"expect": ["osd.9"]})
    agent.wait_reason("osd.9", "daemon", "Down")
    agent.wait_condition("Degraded", "False")
    agent.stop()
    state = saved(agent)
    state["targets"][0]["checks"]["daemon"]["since"] = time.strftime("%FT%TZ", time.gmtime(time.time() - 119))
    (agent.state_dir / "state.json").write_text(json.dumps(state))
    degraded = agent.start().wait_condition("Degraded", "True")
    agent.restart()
    settled(agent)
    assert agent.condition("Degraded") == degraded


@pytest.mark.parametrize("content", ["", '{"version":1,"targets":[{"na', "\0\xff", '{"version":2,"targets":[]}', "[]"])
def test_an_unreadable_state_file_is_set_aside(lab, osd, content):
    agent = lab.agent(osd, start=False)
    (agent.state_dir / "state.json").write_text(content)
    agent.cli("check", code=0)
    assert [path.name for path in agent.state_dir.iterdir()] == ["state.json"]
    agent.start().wait_reason("osd.4", "daemon", "Healthy")
    agent.wait_log("is kept as")
    assert [path.read_text() for path in agent.state_dir.glob("state.json.unreadable-*")] == [content]
    agent.stop()
    assert saved(agent)["version"] == 1


def test_a_full_state_disk_is_reported_and_recovered_from(lab, osd):
    disk = lab.mount("-t", "tmpfs", "-o", "size=64k", "none", lab.dir / "small")
    (disk / "ballast").write_bytes(bytes(65536))
    agent = lab.agent(osd, config={"state_dir": disk})
    agent.wait_reason("osd.4", "daemon", "Healthy")
    wait_until(lambda: "No space left" in agent.status().get("stateProblem", ""), "the complaint")
    (disk / "ballast").unlink()
    wait_until(lambda: "stateProblem" not in agent.status(), "the recovery")
    assert saved(agent)["targets"][0]["name"] == "osd.4"


def test_a_state_directory_that_cannot_exist_stops_nothing(lab, osd):
    (lab.dir / "file").touch()
    agent = lab.agent(osd, config={"state_dir": lab.dir / "file/state"})
    agent.wait_reason("osd.4", "daemon", "Healthy")
    agent.wait_log("cannot save the state")


def test_a_frozen_state_disk_delays_no_verdict(lab, osd):
    disk = filesystem(lab)
    agent = lab.agent(osd, config={"state_dir": disk / "state"}, start=False)
    with frozen(disk):
        agent.start().wait_reason("osd.4", "daemon", "Healthy")
        osd.kill()
        agent.wait_reason("osd.4", "daemon", "Down")
    wait_until(lambda: (disk / "state/state.json").exists(), "the save after the thaw")


def test_a_full_state_disk_keeps_the_last_state_whole(lab, osd):
    disk = lab.mount("-t", "tmpfs", "-o", "size=64k", "none", lab.dir / "small")
    agent = lab.agent(osd, config={"state_dir": disk})
    agent.wait_reason("osd.4", "daemon", "Healthy")
    agent.stop()
    before = (disk / "state.json").read_bytes()
    assert "No space left" in run("dd", "if=/dev/zero", f"of={disk}/ballast", check=False).stderr
    osd.kill()
    osd.path.unlink()
    agent.start().wait_reason("osd.4", "daemon", "Down")
    wait_until(lambda: "No space left" in agent.status().get("stateProblem", ""), "the complaint")
    assert agent.stop() == 0 and (disk / "state.json").read_bytes() == before


def test_a_save_that_is_stuck_delays_no_verdict_and_no_reload(lab, osd):
    disk = filesystem(lab)
    agent = lab.agent(osd, config={"state_dir": disk / "state"})

    def reasons():
        return {name: reason for name, (_, reason) in times(saved(agent)).items() if name.startswith("osd.")}

    def is_stuck():
        return any(proc_status(task.name)["State"][0] == "D" for task in Path(f"/proc/{agent.pid}/task").iterdir())

    wait_until(lambda: reasons() == {"osd.4": "Healthy"}, "the first save")
    with frozen(disk):
        osd.kill()
        agent.wait_reason("osd.4", "daemon", "Down")
        wait_until(is_stuck, "a save to begin")
        agent.reload({"expect": ["osd.9"]})
        agent.wait_reason("osd.9", "daemon", "Down")
        osd.start()
        agent.wait_reason("osd.4", "daemon", "Healthy")
    wait_until(lambda: reasons() == {"osd.4": "Healthy", "osd.9": "Down"}, "the save after the thaw")
