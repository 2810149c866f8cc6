"""The agent's walker processes: stuck, killed, pre-empted and many."""
import os
import subprocess
from pathlib import Path

import pytest
from lab import binary, holds, is_alive, run, wait_until
from lab.trees import filesystem, fill, frozen, give, make, owner, owners
from ownership_tools import NEVER, USER, directories, repairs, walkers


def stuck_walker(agent):
    return wait_until(lambda: next((pid for pid in walkers(agent)
                                    if "percpu_rwsem_wait" in Path(f"/proc/{pid}/wchan").read_text()), None),
                      "a walker on the frozen filesystem")


def test_frozen_filesystems_stall_only_their_own_checks(lab):
    tree = give(lab.mkdir("tree"), USER)
    mount = filesystem(lab)
    stuck = {f"stuck{number}": make(mount / str(number), directory=True) for number in range(10)}
    spoilt = make(tree / "spoilt")
    with frozen(mount):
        agent = lab.agent(config=directories(True, free=tree, **stuck))
        for name in stuck:
            agent.wait_reason(f"dir.{name}", "ownership", ("Repairing", "Stale"))
        walker = stuck_walker(agent)
        assert run("ionice", "-p", walker).stdout == "idle\n"
        held = {os.readlink(entry) for entry in Path(f"/proc/{walker}/fd").iterdir()}
        assert all(path.startswith(str(mount)) or path.endswith("trees.lock") for path in held), held
        os.chown(spoilt, 0, 0)
        wait_until(lambda: owner(spoilt) == (USER, USER), "a repair elsewhere")
        assert agent.stop() == 0
    wait_until(lambda: not is_alive(walker), "the walker to follow the agent")


@pytest.fixture
def long_repair(lab):
    """An agent whose walker is stopped at the first of 5,000 changes."""
    mount = filesystem(lab)
    tree = fill(mount / "tree", 5000)
    with frozen(mount):
        agent = lab.agent(config={**directories(True, a=tree), **NEVER})
        walker = stuck_walker(agent)
        run("kill", "-STOP", walker)
    return agent, tree, walker


def test_the_command_preempts_the_agent(long_repair):
    agent, tree, walker = long_repair
    with frozen(tree.parent):
        command = subprocess.Popen([binary(), "chown", "--owner", "7:7", tree], stdout=subprocess.DEVNULL)
        wait_until(lambda: "percpu_rwsem_wait" in Path(f"/proc/{command.pid}/wchan").read_text(), "it to go ahead")
        run("kill", "-STOP", command.pid)
    run("kill", "-CONT", walker)
    agent.wait_log("stopped early")
    run("kill", "-CONT", command.pid)
    assert command.wait() == 0
    agent.wait_reason("dir.a", "ownership", "WrongOwner", message="7:7")
    assert set(owners(tree)) == {"7:7"}


def test_maintenance_stops_a_repair_under_way(long_repair):
    agent, tree, walker = long_repair
    agent.cli("maintenance", "on", code=0)
    wait_until(lambda: "maintenance" in agent.target("dir.a"), "the agent to see it")
    holds(lambda: is_alive(walker), 0.5)
    run("kill", "-CONT", walker)
    agent.wait_reason("dir.a", "ownership", "WrongOwner")
    assert owners(tree)["0:0"] > 4000


def test_a_killed_walker_is_unknown_and_not_fine(long_repair):
    agent, tree, walker = long_repair
    run("kill", "-KILL", walker)
    agent.wait_log("its process was killed")
    agent.wait_reason("dir.a", "ownership", "WrongOwner")


@pytest.mark.parametrize("count", [20, pytest.param(200, marks=pytest.mark.slow)])
def test_many_targets_are_repaired_within_the_usual_descriptor_limit(lab, count):
    trees = {f"t{number}": fill(lab.mkdir(f"t{number}"), 3) for number in range(count)}
    agent = lab.agent(config={**directories(True, **trees), **NEVER, "host_interval": "10s"},
                      wrapper=["prlimit", "--nofile=1024"])
    wait_until(lambda: [target["checks"]["ownership"]["reason"] for target in agent.targets().values()]
               == ["Correct"] * count, "every repair", timeout=240, period=0.3)
    assert len(repairs(agent)) == count


def test_a_walker_inherits_none_of_the_agents_memory(long_repair):
    """A copy would hold the locks that other threads held. Only exec() gives a process new auxiliary values."""
    agent, _, walker = long_repair
    theirs, ours = (Path(f"/proc/{pid}/auxv").read_bytes() for pid in (walker, agent.pid))
    run("kill", "-CONT", walker)
    assert theirs != ours


def test_a_walker_counts_hard_links(lab):
    tree = fill(lab.mkdir("tree"), 50)
    run("cp", "-al", tree, lab.dir / "checkpoint")
    (lab.dir / "checkpoint").rename(tree / "checkpoint")
    os.link(make(lab.dir / "outside"), tree / "planted")
    lab.agent(config=directories(True, a=tree)).wait_reason("dir.a", "ownership", "WrongOwner", message="hard link")
    assert owners(tree) == {"1000:1000": 102, "0:0": 1}
