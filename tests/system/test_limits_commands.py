"""The limits of fleet, safe-to-stop and chown."""
import json

import pytest
from etcd_tools import ScriptedEtcd
from lab import MIB, osd_replies, storvigil
from lab.trees import fill, nest
from limits import at_and_past, capped, padded


def write_urls(lab, count):
    (lab.dir / "urls").write_text("".join(f"http://127.0.0.1:1/{number}\n" for number in range(count)))
    return lab.dir / "urls"


def test_a_fleets_list(lab):
    cap, urls = capped(lab), write_urls(lab, 20_001)
    assert "more than 20000 URLs" in storvigil("fleet", "--file", urls, code=2, **cap).stderr
    urls.write_text("http://127.0.0.1:1\n".ljust(4 * MIB, "\n"))
    storvigil("fleet", "--file", urls, code=1, **cap)
    urls.write_text(urls.read_text() + "\n")
    assert "larger than 4.0 MiB" in storvigil("fleet", "--file", urls, code=2, **cap).stderr


@pytest.mark.slow
def test_the_largest_fleet(lab):
    """In turns, since each request under way takes memory."""
    cap = capped(lab)
    cap["wrapper"] += ["prlimit", "--nofile=4096"]
    assert storvigil("fleet", "--file", write_urls(lab, 20_000), code=1, **cap).stdout.startswith("20000 nodes")


def status(targets):
    return {"apiVersion": "storvigil/v1", "node": "n2", "firstPassOver": True,
            "targets": [{"name": f"osd.{number}"} for number in range(targets)]}


@at_and_past
@pytest.mark.parametrize("what", ["size", "targets"])
def test_a_status_from_another_agent(lab, what, extra):
    server = lab.own(ScriptedEtcd())
    server.replies["/v1/status"] = padded(status(0), 16 * MIB + extra) if what == "size" else status(2048 + extra)
    node, = json.loads(storvigil("fleet", "--json", "--timeout", "1m", server.url, **capped(lab)).stdout)["nodes"]
    assert (node.get("node") == "n2") == (not extra), node


@pytest.mark.parametrize("size, complaint", [(64 * MIB, "reaches the cluster other"),
                                             (64 * MIB + 1, "printed more than 64.0 MiB")], ids=["at", "past"])
def test_the_output_of_ceph(lab, size, complaint):
    (lab.dir / "output").write_bytes(padded({"fsid": "other"}, size))
    agent = lab.agent(lab.socket("ceph-osd.7.asok", osd_replies(7)), start=False,
                      config={"timeout": "20s", "ceph": {"command": ["sh", "-c", 'cat "$0"', lab.dir / "output"]}})
    answer = agent.cli_json("safe-to-stop", code=1, **capped(lab))
    assert answer["verdict"] == "unknown" and complaint in json.dumps(answer)


def chown(lab, *args, code):
    return json.loads(storvigil("chown", "--json", "--owner", "1000:1000", *args, code=code, **capped(lab)).stdout)


@at_and_past
def test_the_depth_of_a_tree(lab, extra):
    report = chown(lab, nest(lab.mkdir(), 16_384 + extra), code=extra)
    assert (report["changed"], report["failed"]) == (1 + 3 * 16_384 + 2 * extra, extra)


@at_and_past
def test_the_entries_that_are_listed(lab, extra):
    report = chown(lab, "--dry-run", fill(lab.mkdir(), 999 + extra, per_directory=1000), code=None)
    assert (report["changed"], len(report["entries"]), report["truncated"]) == (1000 + extra, 1000, bool(extra))


@at_and_past
def test_the_links_on_the_way_to_a_tree(lab, extra):
    path = tree = lab.mkdir()
    for number in range(39 + extra):
        (link := lab.dir / f"link{number}").symlink_to(path)
        path = link
    result = storvigil("chown", "--owner", "1000:1000", path, **capped(lab))
    assert (tree.stat().st_uid, result.returncode != 0) == ((0, True) if extra else (1000, False)), result
