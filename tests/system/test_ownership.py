"""When the ownership check walks and repairs, and what it says, on plain directories."""
import os

import pytest
from lab import holds, run, wait_until
from lab.trees import filesystem, fill, give, make, owner, owners, stamps
from ownership_tools import NEVER, ROOTS, USER, directories, judged, repairs


@pytest.fixture
def tree(lab):
    return give(fill(lab.mkdir("tree"), 300), USER)


def test_a_wrong_owner_is_repaired_only_where_repair_is_on(lab, tree):
    watched = give(lab.mkdir(), USER)
    spoilt = [make(tree / "d0/d1/spoilt"), make(watched / "spoilt")]
    entries = directories(True, mended=tree)["directories"] + directories(watched=watched)["directories"]
    agent = lab.agent(config={"directories": entries, "repair": True}, start=False)
    assert judged(agent, "dir.mended") == ("critical", "WrongOwner") and owner(spoilt[0]) == ROOTS

    agent.start()
    agent.wait_reason("dir.mended", "ownership", "Correct")
    found = agent.wait_reason("dir.watched", "ownership", "WrongOwner", message=f"{spoilt[1]} is owned by 0:0")
    assert "storvigil chown dir.watched" in found["message"]
    os.chown(spoilt[0], 0, 0)
    wait_until(lambda: owner(spoilt[0]) == (USER, USER), "the next round")
    assert owner(spoilt[1]) == ROOTS
    wait_until(lambda: agent.metrics().value("storvigil_ownership_repaired_entries_total", target="dir.mended") == 2)
    assert agent.metrics().value("storvigil_ownership_wrong_entries", target="dir.watched") == 1
    agent.promtool()


def test_three_wrong_files_among_200000(lab):
    tree = give(fill(lab.mkdir(), 200_000), USER)
    deep = tree.joinpath("d7", "d7", *["deep"] * 40)
    deep.mkdir(parents=True)
    give(tree / "d7/d7", USER)
    for name in "abc":
        make(deep / name)
    before = set(stamps(tree))
    agent = lab.agent(lab.etcd(), config=directories(True, big=tree))
    agent.wait_reason("etcd.m0", "daemon", "Healthy")
    agent.wait_reason("dir.big", "ownership", "Correct")
    assert agent.reasons_during(2.5, "etcd.m0") == {"Healthy"}
    assert len(set(stamps(tree)) - before) == 3 and set(owners(tree)) == {"1000:1000"}
    assert len(repairs(agent)) == 1 and " 3 changed" in repairs(agent)[0]


def test_a_fix_by_hand_and_a_spoilt_top_are_seen_between_walks(lab, tree):
    spoilt = make(tree / "d0/d2/spoilt")
    agent = lab.agent(config={**directories(a=tree), **NEVER})
    agent.wait_reason("dir.a", "ownership", "WrongOwner")
    give(spoilt, USER)
    agent.wait_reason("dir.a", "ownership", "Correct")
    os.chown(tree, 0, 0)
    agent.wait_reason("dir.a", "ownership", "WrongOwner")
    tree.rename(lab.dir / "away")
    assert agent.wait_reason("dir.a", "ownership", "PathMissing")["level"] == "critical"
    give(lab.dir / "away", USER).rename(tree)
    agent.wait_reason("dir.a", "ownership", "Correct")


def test_maintenance_holds_repairs_until_it_ends_and_a_reload_repairs(lab, tree):
    spoilt = make(tree / "spoilt")
    agent = lab.agent(config={**directories(True, a=tree), **NEVER}, start=False)
    agent.cli("maintenance", "on", code=0)
    agent.start().wait_reason("dir.a", "ownership", "WrongOwner")
    holds(lambda: owner(spoilt) == ROOTS, 0.6)
    agent.cli("maintenance", "off", code=0)
    agent.wait_reason("dir.a", "ownership", "Correct")
    os.chown(spoilt, 0, 0)
    agent.reload()
    wait_until(lambda: owner(spoilt) == (USER, USER), "the repair after a reload")


def test_a_failed_repair_stands_until_its_cause_is_gone(lab):
    tree = filesystem(lab)
    run("chattr", "+i", make(tree / "immutable"))
    agent = lab.agent(config=directories(True, a=tree))
    agent.wait_reason("dir.a", "ownership", "RepairFailed", message="immutable")
    assert agent.reasons_during(2.5, "dir.a", "ownership") == {"RepairFailed"}
    run("chattr", "-i", tree / "immutable")
    agent.wait_reason("dir.a", "ownership", "Correct", message="1 skipped")


def test_a_link_that_a_user_controls_is_neither_repaired_nor_listed(lab):
    victim = lab.mkdir("victim")
    make(victim / "private-name")
    link = make(lab.dir / "home", USER, directory=True) / "link"
    link.symlink_to(victim)
    agent = lab.agent(config=directories(True, a=link))
    found = agent.wait_reason("dir.a", "ownership", "WrongOwner", message="a user other than root controls")
    assert "private-name" not in found["message"] + agent.cli("chown", "dir.a", code=1).stdout
    assert owners(victim) == {"0:0": 2}


def test_an_agent_without_root_says_what_it_cannot_see(lab, tree):
    tree.chmod(0o700)
    agent = lab.agent(config=directories(a=tree), uid=990)
    assert agent.wait_reason("dir.a", "ownership", "PermissionDenied")["level"] == "unknown"


def test_a_bare_mount_point_is_not_handed_over(lab):
    """Only its owner keeps a daemon whose disk is missing from starting afresh on it."""
    point = lab.mkdir("mount point")
    lab.claim("/etc/fstab").write_text("# data\nLABEL=data %s/ ext4 nofail 0 2\n" % str(point).replace(" ", "\\040"))
    agent = lab.agent(config=directories(True, a=point))
    agent.wait_reason("dir.a", "ownership", "PathMissing", message="nothing is mounted")
    assert "nothing is mounted" in agent.cli("chown", "dir.a", code=1).stderr
    assert owner(point) == ROOTS
    lab.mount("-t", "tmpfs", "tmpfs", point)
    agent.wait_reason("dir.a", "ownership", "Correct")
    assert owner(point) == (USER, USER)
