"""What the tests of limits share. Each tries a limit at its edge and just past it, under a memory cap."""
import json
import os

import pytest
from host_faults import asan
from lab import MIB, binary

at_and_past = pytest.mark.parametrize("extra", [0, 1], ids=["at", "past"])


def capped(lab, more=0):
    """Options that put a command in 128 MiB and `more`. ASan needs several times that for its own books."""
    sanitized = b"libasan" in binary().read_bytes()
    cgroup = lab.cgroup((512 if sanitized else 128) * MIB + more)

    def assert_no_kill():
        assert "oom_kill 0" in "".join(path.read_text() for name in ("memory.events", "memory.oom_control")
                                       for path in cgroup.path.glob(name))

    lab.callback(assert_no_kill)
    return {"wrapper": cgroup.wrapper, "env": asan("quarantine_size_mb=4")}


def padded(document, size):
    return json.dumps(document).encode().ljust(size)


def crowd(directory, count, name="{}"):
    """Adds empty files until the directory has that many entries."""
    directory.mkdir(parents=True, exist_ok=True)
    for number in range(len(os.listdir(directory)), count):
        os.mknod(f"{directory}/{name.format(number)}")


def discover(lab):
    """The status of a one-shot check with no configuration."""
    agent = lab.agent(config={"discover": None, "timeout": "20s"}, start=False)
    return agent.cli_json("check", "--daemon-only", **capped(lab))


def reasons(status):
    return {target["name"]: target["checks"]["daemon"]["reason"] for target in status["targets"]}
