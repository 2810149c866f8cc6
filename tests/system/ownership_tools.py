"""What the tests of the ownership check share."""
from lab import family, proc_status
from lab.trees import give, make

CEPH, ETCD, USER = 64045, 991, 1000
ROOTS = (0, 0)
NEVER = {"walk_interval": "1h"}


def directories(repair=False, **paths):
    return {"directories": [{"name": name, "path": path, "owner": "user", "repair": repair}
                            for name, path in paths.items()]}


def judged(agent, target):
    """The verdict of a single pass."""
    found = agent.cli_json("check", target)["targets"][0]["checks"]["ownership"]
    return found["level"], found["reason"]


def repairs(agent):
    return [line for line in agent.log().splitlines() if "repaired ownership" in line]


def walkers(agent):
    def is_walker(pid):
        try:
            return proc_status(pid)["Name"] == "storvigil-walk"
        except OSError:
            return False

    return list(filter(is_walker, family(agent.pid)))


def osd_directory(lab, relative="osd/ceph-7", uid=CEPH):
    """A stopped OSD's, and an agent that knows of it but has not started."""
    data = lab.dir / "lib" / relative
    data.mkdir(parents=True)
    for name, text in {"whoami": "7", "type": "bluestore", "keyring": "[osd.7]", "ready": "ready"}.items():
        make(data / name, mode=0o600).write_text(text + "\n")
    give(data, uid)
    return data, lab.agent(config={"ceph": {"data_roots": [lab.dir / "lib"]}}, start=False)
