"""The configuration, through `storvigil config`."""
import json
import re

import pytest
import yaml
from lab import SOURCE, as_user, storvigil

MANUAL = (SOURCE / "docs/configuration.md").read_text()


def shown(*args, **options):
    document = json.loads(storvigil("config", "--json", *args, code=0, **options).stdout)
    return {row.pop("key"): row for row in document["values"]}, document


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_the_manual_has_every_option_with_its_default(lab):
    table = re.findall(r'KEY\((\w+), "(\w+)"', (SOURCE / "agent/config/keys.c").read_text())
    documented = dict(re.findall(r"^\| `([\w.]+)` \| `?(.*?)`? ?\|", MANUAL.split("\n## Values")[0], re.M))
    assert set(documented) == {f"{section.lower()}.{key}".removeprefix("top.") for section, key in table}

    values, _ = shown("--config", write(lab.dir / "c.yaml", "etcd: [{name: x}]\ndirectories: [{name: x, path: /x}]"))
    defaults = {key.replace("[x]", ""): row["value"] for key, row in values.items() if row["origin"] == "default"}
    assert {key: yaml.safe_load(text) for key, text in documented.items()} == dict.fromkeys(documented) | defaults


def test_the_manuals_example_is_accepted(lab):
    values, _ = shown("--config", write(lab.dir / "c.yaml", re.search(r"```yaml\n(.*?)```", MANUAL, re.S)[1]))
    assert values["directories[backups].owner"]["value"] == "991:991"


def test_drop_ins_are_read_without_a_main_file(lab):
    assert shown()[1]["files"] == []
    drop_in = write(lab.claim("/etc/storvigil") / "conf.d/a.yaml", "\nceph:\n  owner: ceph\n")
    values, _ = shown(wrapper=as_user(1000))
    assert values["ceph.owner"] == {"value": "64045:64045", "origin": "file", "file": str(drop_in), "line": 3}
    assert re.search(rf"^ceph\.owner +64045:64045 +{drop_in}:3$", storvigil("config", code=0).stdout, re.M)


@pytest.mark.parametrize("command", ["config", "serve", "check"])
def test_a_bad_file_exits_2_with_file_line_and_key(lab, command):
    path = write(lab.dir / "c.yaml", "interval: 1s\nhung_afer: 1m\n")
    result = storvigil(command, "--config", path, code=2)
    assert result.stderr == f"{path}:2: hung_afer: unknown key; did you mean hung_after?\n"
    assert not result.stdout


def test_discovered_values_fill_in_an_entry(lab):
    member = lab.etcd()[0]
    values, _ = shown()
    assert values["etcd[m0].url"] == {"value": member.url, "origin": "discovered"}

    values, _ = shown("--config", write(lab.dir / "c.yaml", f"etcd:\n- name: main\n  url: {member.url}\n"))
    assert values["etcd[main].url"]["line"] == 3
    assert values["etcd[main].data_dir"] == {"value": str(member.data_dir), "origin": "discovered"}
    assert "etcd[m0].url" not in values


@pytest.mark.parametrize("command", ["[ceph, --key, hunter2]", "ceph --key=hunter2", "[sh, -c, ceph --key hunter2]",
                                     "kubectl --token hunter2 exec", "kubectl --password=hunter2 exec"])
def test_no_secret_is_shown(lab, command):
    password = write(lab.dir / "password", "hunter2")
    path = write(lab.dir / "c.yaml",
                 f"ceph:\n  command: {command}\netcd: [{{name: a, user: u, password_file: {password}}}]")
    for options in ([], ["--json"]):
        output = storvigil("config", "--config", path, *options, code=0).stdout
        assert "hunter2" not in output and "(hidden)" in output and str(password) in output


def test_likely_mistakes_are_noted(lab):
    stray = write(lab.dir / "conf.d/a.yml", "")
    path = write(lab.dir / "c.yaml", "etcd: [{name: a, ca_file: /srv/ca.crt}]")
    assert shown("--config", path)[1]["notes"] == [
        f"{stray}: not read: its name must end in .yaml",
        f"{path}:1: etcd.ca_file: cannot read /srv/ca.crt: No such file or directory"]
