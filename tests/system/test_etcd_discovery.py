"""etcd as each installer starts it, with no configuration. The sandbox holds only what the test started."""
import json
import os
import shutil
from pathlib import Path

import pytest
from lab import as_user, free_port, holds, kube, listening, release, wait_until

ETCD = 991


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def enable(lab, unit):
    wants = lab.claim("/etc/systemd/system/multi-user.target.wants")
    wants.mkdir(parents=True)
    (wants / unit).symlink_to(f"/lib/systemd/system/{unit}")


def data_dir(path, uid=0):
    Path(path).mkdir(0o700, parents=True)
    os.chown(path, uid, uid)
    return path


def start_etcd(lab, *args, port=2379, program=None, **options):
    etcd = lab.spawn(program or release().bin / "etcd", *args, comm=Path(program or "etcd").name, **options)
    etcd.wait_for(lambda: listening(port), "listen")
    return etcd


def discovering(lab, **options):
    return lab.agent(config={"discover": True, "timeout": "3s"}, **options)


def only_target(agent, code):
    def attempt():
        (target,) = agent.cli_json("check", code=code)["targets"]
        return target

    return wait_until(attempt, f"check to exit {code}")


def assert_found(lab, etcd, name, layout, data, url):
    """Healthy while it runs; then Down, from the installer's files alone."""
    agent = discovering(lab, start=False)
    for code, reason in ((0, "Healthy"), (1, "Down")):
        target = only_target(agent, code)
        assert (target["name"], target["checks"]["daemon"]["reason"]) == (name, reason), target
        assert (target.get("layout"), target["dataDir"], target["url"]) == (layout, str(data), url)
        if code == 0:
            assert {check["level"] for check in target["checks"].values()} == {"ok"}, target["checks"]
            etcd.kill()


@pytest.fixture
def debian(lab):
    lab.claim("/var/lib/etcd")
    write(lab.claim("/etc/default/etcd"), '## etcd(1) daemon options\r\n# ETCD_NAME="hostname"\r\n')
    return start_etcd(lab, wrapper=as_user(ETCD), env={
        "DAEMON_ARGS": "", "ETCD_NAME": "n1", "ETCD_DATA_DIR": data_dir("/var/lib/etcd/default", ETCD)})


def test_debian(lab, debian):
    enable(lab, "etcd.service")
    assert_found(lab, debian, "etcd.n1", "debian", "/var/lib/etcd/default", "http://localhost:2379")


def test_a_leftover_is_dormant_beside_a_unit_that_moved_on(lab, debian):
    only_target(discovering(lab, start=False), 0)
    debian.kill()
    enable(lab, "etcd.service")
    write(lab.claim("/etc/systemd/system/etcd.service.d") / "move.conf",
          "[Service]\nExecStart=\nExecStart=/usr/bin/etcd \\\n"
          f"  --config-file {write(lab.dir / 'etcd.yaml', 'data-dir: /srv/moved')}\n")
    agent = discovering(lab, start=False)
    assert only_target(agent, 0)["checks"]["daemon"]["reason"] == "Dormant"
    assert lab.agent(start=False).cli_json("check", code=0)["targets"] == []


def test_an_agent_that_is_not_root_says_what_it_cannot_see(lab, debian):
    check = only_target(discovering(lab, start=False, uid=1000), 1)["checks"]["daemon"]
    assert check["reason"] == "PermissionDenied" and "root" in check["message"]


def test_a_file_outranks_flags_and_variables(lab):
    port, data = free_port(), lab.dir / "data"
    write(lab.dir / "etcd.yaml", f"\ufeff# mine\r\nname: 'filed'\r\ndata-dir: data\r\nwal-dir:\r\n"
          f"listen-client-urls: http://0.0.0.0:{port}\r\nadvertise-client-urls: http://localhost:{port}\r\n")
    start_etcd(lab, "-name", "flagged", "--data-dir=/srv/flagged", port=port, wrapper=["env", f"--chdir={lab.dir}"],
               env={"ETCD_CONFIG_FILE": "etcd.yaml"})
    target = only_target(discovering(lab, start=False), 0)
    assert (target["name"], target["dataDir"], target["url"]) == ("etcd.filed", str(data), f"http://127.0.0.1:{port}")


def test_a_certificate_of_its_own_making_is_trusted(lab):
    url = f"https://0.0.0.0:{(port := free_port())}"
    start_etcd(lab, "--auto-tls", "--data-dir", lab.dir / "data", "--listen-client-urls", url,
               "--advertise-client-urls", f"https://localhost:{port}", port=port)
    assert only_target(discovering(lab, start=False), 0)["checks"]["daemon"]["reason"] == "Healthy"


def test_proxies_tenants_and_impostors_are_no_targets(lab):
    port = free_port()
    start_etcd(lab, "gateway", "start", f"--listen-addr=127.0.0.1:{port}", "--endpoints=127.0.0.1:1", port=port)
    tenant = lab.spawn("sh", "-c", f"ip link set lo up && exec etcd --data-dir {lab.dir}/tenant",
                       wrapper=["unshare", "--net"], comm="etcd")
    tenant.wait_for((lab.dir / "tenant/member").exists, "start")
    start_etcd(lab, "--data-dir", data_dir(lab.dir / "own", 1000), wrapper=as_user(1000))
    agent = discovering(lab)
    agent.wait_http("/readyz")
    holds(lambda: not agent.targets(), 0.5, "having no targets")


def pki(lab, directory, *names, ca="ca"):
    authority = lab.ca(directory, name=ca)
    for name in names:
        authority.issue(name, cn=name)


def tls_flags(directory, server, peer, ca):
    flags = {"cert-file": f"{directory}/{server}.crt", "key-file": f"{directory}/{server}.key",
             "trusted-ca-file": f"{directory}/{ca}.crt", "client-cert-auth": True}
    return flags, flags | {"cert-file": f"{directory}/{peer}.crt", "key-file": f"{directory}/{peer}.key"}


def flat(client, peer):
    return client | {f"peer-{key}": value for key, value in peer.items()}


def test_etcdadm(lab):
    pki(lab, lab.claim("/etc/etcd") / "pki", "server", "peer", "etcdctl-etcd-client")
    settings = flat(*tls_flags("/etc/etcd/pki", "server", "peer", "ca")) | {
        "name": "adm", "data-dir": lab.claim("/var/lib/etcd"), "advertise-client-urls": "https://127.0.0.1:2379",
        "listen-client-urls": "https://127.0.0.2:2379,https://127.0.0.1:2379"}
    env = {"ETCD_" + key.upper().replace("-", "_"): str(value) for key, value in settings.items()}
    write("/etc/etcd/etcd.env", "".join(f"{key}={value}\n" for key, value in env.items()))
    enable(lab, "etcd.service")
    assert_found(lab, start_etcd(lab, env=env), "etcd.adm", "etcdadm", "/var/lib/etcd", "https://127.0.0.1:2379")


@pytest.mark.parametrize("product", ["k3s", "rke2"])
def test_rancher(lab, product):
    server = lab.claim("/var/lib/rancher") / product / "server"
    pki(lab, server / "tls/etcd", "server-client", "peer-server-client", "client", ca="server-ca")
    client, peer = tls_flags(server / "tls/etcd", "server-client", "peer-server-client", "server-ca")
    data = data_dir(server / "db/etcd")
    config = write(data / "config", json.dumps({
        "name": "n1-0a1b2c3d", "data-dir": str(data), "listen-client-urls": "https://127.0.0.1:2379",
        "advertise-client-urls": "https://127.0.0.1:2379", "listen-metrics-urls": "http://127.0.0.1:2381",
        "client-transport-security": client, "peer-transport-security": peer}))
    enable(lab, "k3s.service" if product == "k3s" else "rke2-server.service")
    etcd = start_etcd(lab, f"--config-file={config}")
    if product == "k3s":
        program = shutil.copy(f"/proc/{etcd.pid}/exe", lab.dir / "k3s-server")
        etcd.kill()
        shutil.rmtree(data / "member", ignore_errors=True)  # killed so early, it may have no members in its log
        etcd = start_etcd(lab, f"--config-file={config}", program=program)
    assert_found(lab, etcd, "etcd.n1-0a1b2c3d", product, data, "https://127.0.0.1:2379")


def test_openshift_paths_are_the_pods_own(lab):
    host = lab.claim("/etc/kubernetes") / "static-pod-resources/etcd-certs"
    inner = Path("/etc/kubernetes/static-pod-certs")
    pki(lab, host / "secrets/etcd-all-certs", "etcd-serving-n1", "etcd-peer-n1")
    inner.mkdir()
    flags = flat(*tls_flags(inner / "secrets/etcd-all-certs", "etcd-serving-n1", "etcd-peer-n1", "ca")) | {
        "listen-client-urls": "https://0.0.0.0:2379", "advertise-client-urls": "https://${NODE_IP}:2379"}
    script = ("# The member's name is worked out here.\nexport ETCD_NAME=$(hostname)\nexec etcd \\\n  "
              + " \\\n  ".join(f"--{key}={value}" for key, value in flags.items()))
    env = {"ETCD_DATA_DIR": str(lab.claim("/var/lib/etcd")), "NODE_IP": "127.0.0.1"}
    write("/etc/kubernetes/manifests/etcd-pod.yaml", json.dumps({"spec": {
        "containers": [{"name": "etcdctl"},
                       {"name": "etcd", "command": ["/bin/sh", "-c", script],
                        "env": [{"name": name, "value": value} for name, value in env.items()],
                        "volumeMounts": [{"name": "cert-dir", "mountPath": f"{inner}/"}]}],
        "volumes": [{"name": "cert-dir", "hostPath": {"path": str(host)}}]}}))
    etcd = lab.spawn("sh", "-c", f"mount --bind {host} {inner}\n{script}", wrapper=["unshare", "--mount"], env=env,
                     comm="etcd")
    assert_found(lab, etcd, "etcd.n1", "openshift", "/var/lib/etcd", "https://127.0.0.1:2379")
    checks = only_target(discovering(lab, start=False), 1)["checks"]
    assert checks["certificates"]["reason"] == "Valid"


@pytest.mark.kube
def test_kubeadm(lab):
    etcd = kube.kubeadm_etcd(lab)
    assert_found(lab, etcd, "etcd.n1", "kubeadm", "/var/lib/etcd", "https://127.0.0.1:2379")
    etcd.manifest.unlink()
    assert only_target(discovering(lab, start=False), 0)["checks"]["daemon"]["reason"] == "Dormant"
