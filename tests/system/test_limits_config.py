"""The limits on the configuration."""
import pytest
from host_faults import replaced
from lab import KIB, MIB, storvigil
from limits import at_and_past, capped, crowd


def lines(template, count):
    return "".join(template.format(number, number - 1) for number in range(1, count + 1))


def merges(count):
    return "directories:\n- &a0 {name: a0, path: /srv/a0, owner: '1:1'}\n" + lines(
        "- &a{0} {{<<: *a{1}, name: a{0}, path: /srv/a{0}}}\n", count)


# The limit, a file that has that much, the complaint, and whether a file at the edge can be a good one.
FILES = {
    "size": (MIB, lambda count: "#" * count, "larger than 1.0 MiB", True),
    "tokens": (200_000, lambda count: "expect: [" + "," * (count - 8) + "]\n", "more than 200000 tokens", False),
    "anchors": (1024, lambda count: "expect:\n" + lines("- &a{0} osd.{0}\n", count), "more than 1024 anchors", True),
    "levels": (16, lambda count: "expect: " + "[" * (count - 1) + "]" * (count - 1), "more than 16 deep", False),
    "merges": (16, merges, "merges more than 16 deep", True),
    "entries": (1024, lambda count: "etcd:\n" + lines("- {{name: e{0}, url: 'http://127.0.0.1:{0}'}}\n", count),
                "more than 1024 entries", True),
    "items": (4096, lambda count: "ignore:\n" + lines("- osd.{0}\n", count), "more than 4096 items", True),
    "addresses": (31, lambda count: "listen:\n" + lines("- 127.0.0.{0}:1\n", count), "31 addresses", True),
    "value": (4095, lambda count: "ceph: {command: [" + "x" * count + "]}", "longer than 4095 bytes", True),
    "socket": (107, lambda count: "socket: " + "/".ljust(count, "x"), "107", True),
    "name": (160, lambda count: "etcd: [{url: 'http://127.0.0.1:1', name: " + "x" * count + "}]", "160", True),
}


@pytest.mark.parametrize("what", FILES)
def test_a_file(lab, what):
    limit, make, complaint, good = FILES[what]
    cap, path = capped(lab), lab.dir / "storvigil.yaml"
    for count, code in ((limit, 0 if good else 2), (limit + 1, 2)):
        path.write_text(make(count))
        error = storvigil("config", "--config", path, code=code, **cap).stderr.replace(str(path), "")
        assert (complaint in error) == (count > limit), error


def test_files_in_conf_d(lab):
    cap, agent = capped(lab), lab.agent(start=False)
    crowd(agent.directory / "conf.d", 1024, "{}.yaml")
    agent.cli("config", code=0, **cap)
    crowd(agent.directory / "conf.d", 1025, "{}.yaml")
    assert "more than 1024 files" in agent.cli("config", code=2, **cap).stderr


@at_and_past
def test_a_tls_file(lab, extra):
    pair = lab.ca().issue("server")
    pair.cert.write_bytes(pair.cert.read_bytes().ljust(MIB + extra, b"\n"))
    agent = lab.agent(config={"tls": {"cert_file": pair.cert, "key_file": pair.key}}, start=False, **capped(lab))
    if extra:
        assert f"tls.cert_file: cannot read {pair.cert}" in agent.cli("serve", code=1, **capped(lab)).stderr
    else:
        assert agent.start().ready()


@pytest.mark.parametrize("size, code", [(63 * KIB, 0), (64 * KIB, 2)])
@pytest.mark.parametrize("path, start, owner", [("/etc/group", "large:x:2000:", "0:large"),
                                                ("/etc/passwd", "large:x:2000:2000::/:", "large"),
                                                ("/etc/passwd", "large:x:2000:2000::/:", "2000")])
def test_the_entry_of_an_account(lab, path, start, owner, size, code):
    agent = lab.agent(config={"ceph": {"owner": owner}}, start=False)
    with replaced(path, start.ljust(size, "m") + "\n"):
        assert ("larger than 64.0 KiB" in agent.cli("config", code=code, **capped(lab)).stderr) == bool(code)


@pytest.mark.parametrize("edge, past, complaint", [("10ms", "9ms", "10ms"), ("36500d", "36500d1ms", "100 years")])
def test_a_duration(lab, edge, past, complaint):
    cap = capped(lab)
    agent = lab.agent(config={"walk_interval": edge, "host_interval": edge, "interval": edge,
                              "directories": [{"name": "d", "path": lab.mkdir("d"), "owner": "0:0"}]}, **cap)
    agent.wait_reason("dir.d", "ownership", "Correct")
    agent.configure({"walk_interval": past})
    assert complaint in agent.cli("config", code=2, **cap).stderr
