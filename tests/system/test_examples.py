"""The files in examples/, each on the real program that reads it."""
import os
import re
import shutil
from pathlib import Path

import pytest
import yaml
from lab import SOURCE, binary, free_port, kube, request, run, wait_until

EXAMPLES = SOURCE / "examples"
PATCHES = EXAMPLES / "kubeadm-patches"
OSD_POD = yaml.safe_load((EXAMPLES / "osd-pod.yaml").read_text())
ETCD_PATCH = yaml.safe_load((PATCHES / "etcd-storvigil.yaml").read_text())


class Container:
    """An empty root with a manifest's storvigil volumes, mounted by the kubelet's rules for hostPath."""

    def __init__(self, lab, pod):
        self.root = lab.mkdir("root")
        (self.spec,) = pod["spec"]["containers"]
        volumes = {volume["name"]: volume["hostPath"] for volume in pod["spec"]["volumes"]}
        for mount in self.spec["volumeMounts"]:
            if mount["name"].startswith("storvigil"):
                source = Path(volumes[mount["name"]]["path"])
                if volumes[mount["name"]]["type"] == "DirectoryOrCreate":
                    source.mkdir(exist_ok=True)
                assert source.is_dir(), f"the pod cannot start without {source}"
                lab.mount("--bind", "-o", "ro" if mount["readOnly"] else "rw", source,
                          f"{self.root}{mount['mountPath']}")

    def probe(self, name):
        command = self.spec[name]["exec"]["command"]
        return run(shutil.which("chroot"), "--userspec=+65534:+65534", self.root, *command, check=False, env={})

    def wait_probes(self, code, says=""):
        for name in ("startupProbe", "livenessProbe"):
            def attempt():
                result = self.probe(name)
                assert result.returncode == code and says in result.stdout + result.stderr, result
                return True

            wait_until(attempt, f"{name} to exit {code}")

    def assert_probes_pass(self):
        assert [self.probe(name).returncode for name in ("startupProbe", "livenessProbe")] == [0, 0]


@pytest.fixture
def package(lab):
    """The directory of an installed hook, which copy-hook has copied."""
    directory = lab.mkdir("package")
    shutil.copy(binary("storvigil-probe"), directory)
    lab.claim("/opt/storvigil")
    lab.claim("/run/storvigil")
    copy_hook(directory)
    return directory


def copy_hook(package, **options):
    return run(EXAMPLES / "copy-hook", env={"PATH": f"{package}:/usr/bin:/bin"}, umask=0o077, **options)


@pytest.mark.parametrize("pod, target", [(ETCD_PATCH, "etcd.m0"), (OSD_POD, "osd.3")], ids=["etcd", "osd"])
def test_a_pod_follows_the_agent_and_survives_upgrade_and_removal(lab, package, pod, target):
    if target == "osd.3":
        watched = lab.ceph(osds=0)
        daemon = watched.add("osd", 3)
        watched.heal()
    else:
        watched = daemon = lab.etcd()[0]

    # At boot the kubelet may come first.
    container = Container(lab, pod)
    container.assert_probes_pass()
    agent = lab.agent(watched, config={"socket": None})
    agent.wait_reason(target, "daemon", "Healthy")
    container.assert_probes_pass()

    # After an upgrade the running container still reaches the agent.
    agent.stop()
    container.assert_probes_pass()
    copy_hook(package)
    agent.start()
    agent.wait_reason(target, "daemon", "Healthy")
    with daemon.frozen():
        container.wait_probes(1, "Hung")
    container.wait_probes(0)

    agent.stop()
    shutil.rmtree(package)
    assert "install storvigil" in copy_hook(package, check=False).stderr
    container.assert_probes_pass()
    Container(lab, pod).assert_probes_pass()
    # A reboot empties /run.
    shutil.rmtree("/run/storvigil")
    Container(lab, pod).assert_probes_pass()


def test_a_member_without_quorum_passes_the_probes(lab, package):
    cluster = lab.etcd(2)
    agent = lab.agent(cluster[0], config={"socket": None})
    agent.wait_reason("etcd.m0", "daemon", "Healthy")
    cluster[1].kill()
    agent.wait_reason("etcd.m0", "daemon", "NoQuorum")
    Container(lab, ETCD_PATCH).assert_probes_pass()


@pytest.mark.kube
def test_kubeadm_applies_the_patch_and_the_apiserver_accepts_both_pods(lab, package):
    etcd = kube.kubeadm_etcd(lab)
    before = yaml.safe_load(etcd.manifest.read_text())["spec"]["containers"][0]
    config = etcd.output.parent / "config.yaml"
    node, cluster = yaml.safe_load_all(config.read_text())
    config.write_text(yaml.safe_dump_all([node | {"patches": {"directory": str(PATCHES)}}, cluster]))
    run(kube.BIN / "kubeadm", "init", "phase", "etcd", "local", "--config", config)
    pod = yaml.safe_load(etcd.manifest.read_text())
    container = Container(lab, pod)
    for name in ("startupProbe", "livenessProbe"):
        del before[name]["httpGet"]
        assert container.spec[name] == before[name] | {"exec": ETCD_PATCH["spec"]["containers"][0][name]["exec"]}
    assert all(container.spec[key] == before[key] for key in ("command", "image", "readinessProbe"))
    assert all(mount in container.spec["volumeMounts"] for mount in before["volumeMounts"])

    agent = lab.agent(config={"socket": None, "discover": True})
    agent.wait_reason("etcd.n1", "daemon", "Healthy")
    container.assert_probes_pass()
    with etcd.frozen():
        container.wait_probes(1, "Hung")

    # No controller runs here to make the default service account.
    server = kube.apiserver(lab, lab.etcd()[0].url, "--allow-privileged", "--disable-admission-plugins=ServiceAccount")
    for manifest in (etcd.manifest, EXAMPLES / "osd-pod.yaml"):
        server.wait_for(lambda: server.kubectl("create", "--validate=strict", "--dry-run=server", "-f", manifest),
                        f"accept {manifest.name}")
        misspelt = manifest.read_text().replace("livenessProbe", "livenesProbe")
        assert "livenesProbe" in server.kubectl("create", "--dry-run=server", "-f", "-", input=misspelt,
                                                check=False).stderr


def test_haproxy_drops_and_restores_a_member_and_outlasts_the_agents(lab):
    cluster, port = lab.etcd(3), free_port()
    agents = [lab.agent(member) for member in cluster]
    text = (EXAMPLES / "haproxy.cfg").read_text().replace(":23790", f":{port}").replace("inter 2s", "inter 300ms")
    for number, (member, agent) in enumerate(zip(cluster, agents), 1):
        text = text.replace(f"192.0.2.{number}:2379", f"127.0.0.1:{member.port} port {agent.port}")
    assert set(re.findall(r"([\d.]+):\d", text)) == {"127.0.0.1"}
    (lab.dir / "haproxy.cfg").write_text(text)
    haproxy = lab.spawn("haproxy", "-db", "-f", lab.dir / "haproxy.cfg")
    ids = [str(int(member.id, 16)) for member in cluster]

    def reached():
        replies = [request(f"http://127.0.0.1:{port}/v3/maintenance/status", "POST", body="{}", timeout=3)
                   for _ in range(6)]
        return {ids.index(reply.json()["header"]["member_id"]) for reply in replies}

    def wait_reached(*members):
        haproxy.wait_for(lambda: reached() == set(members), f"use just the members {members}")

    wait_reached(0, 1, 2)
    # A frozen member still accepts connections, so only its agent can tell.
    with cluster[0].frozen():
        wait_reached(1, 2)
    wait_reached(0, 1, 2)

    agents[2].stop()
    wait_reached(0, 1)
    agents[0].stop()
    agents[1].stop()
    wait_reached(0, 1, 2)
    cluster[1].kill()
    assert reached() == {0, 2}


def test_the_reboot_gate_opens_only_on_yes(lab):
    cluster, fakes = lab.etcd(3), lab.mkdir("bin")
    agent = lab.agent(cluster[0], start=False, config={"timeout": "3s"})
    (fakes / "systemctl").write_text(f'#!/bin/sh\necho "$@" >{lab.dir}/asked\n')
    (fakes / "systemctl").chmod(0o755)

    def gate(*options):
        return run(EXAMPLES / "reboot-gate", "--config", agent.config_file, *options, check=False,
                   env=os.environ | {"PATH": f"{fakes}:{os.environ['PATH']}"})

    for option in ("--help", "-h", "--version", "--no-such-option"):
        assert gate(option).returncode == 2
    cluster[2].kill()
    refused = gate("--timeout", "1s")
    assert refused.returncode == 1 and "quorum" in refused.stdout
    assert not (lab.dir / "asked").exists()
    cluster.heal()
    assert gate("--timeout", "1m").returncode == 0
    assert (lab.dir / "asked").read_text() == "reboot\n"
