"""What `make install` gives. The package and the unit are tested in tests/vm."""
import json
import re
import shutil

import pytest
from lab import SOURCE, as_user, osd_replies, run, storvigil

USER = 1000


def values(path):
    return json.loads(storvigil("config", "--json", "--config", path, code=0).stdout)["values"]


def test_the_shipped_configuration_sets_nothing_and_shows_the_defaults(lab):
    shipped = SOURCE / "units/storvigil.yaml"
    defaults = values(shipped)
    assert {row["origin"] for row in defaults} == {"default"}

    uncommented = re.sub(r"^#(?=\w|  )", "", shipped.read_text(), flags=re.M)
    (path := lab.dir / "storvigil.yaml").write_text(uncommented.split("\n# Examples")[0])
    assert [(row["key"], row["value"], row["origin"]) for row in values(path)] == [
        (row["key"], row["value"], "default" if row["value"] is None else "file") for row in defaults]
    path.write_text(uncommented)
    assert "directories[backups].repair" in {row["key"] for row in values(path)}


def complete(*words):
    script = ('source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); '
              '_storvigil "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"')
    return run("bash", "-c", script, SOURCE / "units/completion.bash", "storvigil", *words).stdout.split()


def test_completion(lab):
    lab.claim("/run/storvigil")
    agent = lab.agent(lab.socket("ceph-osd.7.asok", osd_replies(7)), config={"socket": None})
    agent.wait_reason("osd.7", "daemon", "Healthy")
    assert complete("s") == ["serve", "status", "safe-to-stop"]
    assert complete("--json", "chown", "--d") == ["--dry-run"]
    assert complete("wait", "") == complete("maintenance", "off", "") == ["osd.7"]
    assert complete("wait", "--timeout", "") == []
    assert complete("maintenance", "") == ["on", "off"]
    for name in complete("endpoints", "--format", ""):
        assert name in storvigil("endpoints", "--help", code=0).stdout


def shell(directory, script):
    return run(*as_user(USER), "sh", "-ec", script, cwd=directory, timeout=1500).stdout


def install_and_use(lab, source, member):
    prefix = source.with_name(f"{source.name}-prefix")
    shell(source, f"./configure --prefix={prefix} CFLAGS=-O0; make -j2; make install")
    (config := prefix / "etc/storvigil/storvigil.yaml").write_text("timeout: 30s\n")
    shell(source, "make install")
    assert config.read_text() == "timeout: 30s\n"
    assert f"ExecStart={prefix}/bin/storvigil serve" in (prefix / "lib/systemd/system/storvigil.service").read_text()
    assert f"{prefix}/bin/storvigil chown osd.%i" in (prefix / "share/storvigil/drop-ins/ceph-osd@.conf").read_text()
    for page, word in (("storvigil.1", "dry"), ("storvigil-probe.1", "stale"), ("storvigil.yaml.5", "hung_after")):
        assert word in (prefix / f"share/man/man{page[-1]}/{page}").read_text()

    source.rename(away := source.with_name("away"))
    report = json.loads(run(prefix / "bin/storvigil", "check", "--json", "--config", config).stdout)
    assert [(target["name"], target["ready"]) for target in report["targets"]] == [(member.target, True)]
    run(prefix / "bin/storvigil-probe", "ready", "etcd", env={})
    away.rename(source)

    shell(source, "make uninstall")
    assert [path for path in prefix.rglob("*") if not path.is_dir()] == [config]


@pytest.mark.slow
def test_a_user_installs_from_a_clone_and_from_the_tarball(lab):
    member = lab.etcd()[0]
    home = lab.claim("/srv/user")
    shutil.copytree(SOURCE, home / "origin", ignore=shutil.ignore_patterns("build", ".git"))
    run("chown", "-R", USER, home)
    shell(home / "origin", "git init -q; git add .; git -c user.name=u -c user.email=u@localhost commit -qm all")
    shell(home, f"git clone -q file://{home}/origin clone; cd clone; ./autogen.sh")
    install_and_use(lab, home / "clone", member)

    shell(home / "clone", "make dist; mkdir ../tarball; tar -xf storvigil-*.tar.gz -C ../tarball --strip-components=1")
    assert shell(home / "clone", "git status --porcelain") == ""
    tracked = shell(home / "clone", "git ls-files").splitlines()
    assert [name for name in tracked if not (home / "tarball" / name).exists()] == []
    install_and_use(lab, home / "tarball", member)
