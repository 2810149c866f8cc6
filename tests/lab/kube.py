"""kube-apiserver, kubectl and kubeadm, from conda-forge. Run as a module, it fetches them."""
import os
import shutil
import ssl
import subprocess
from pathlib import Path

import yaml

from . import kits, web
from .process import Process
from .util import free_port, run

PACKAGES = ("kubernetes-client=1.34", "kubernetes-node=1.34", "kubernetes-server=1.34")
PROGRAMS = ("kube-apiserver", "kubeadm", "kubectl")
BIN = kits.CACHE / "kubernetes-1.34"
TOKEN = "lab-token"
NODE_ADDRESS = "192.0.2.1"  # kubeadm refuses a loopback address, so this one is put on the sandbox's lo


def fetch():
    with kits.building(BIN, f"{', '.join(PROGRAMS)} from conda-forge") as partial:
        if partial:
            conda = partial / "conda"
            subprocess.run([os.environ["LAB_MICROMAMBA"], "create", "--quiet", "--yes", "--root-prefix", conda,
                            "--prefix", conda / "env", "--override-channels", "--channel", "conda-forge", "--no-deps",
                            *PACKAGES], env={**os.environ, "HOME": str(conda)}, check=True)
            for program in PROGRAMS:
                shutil.copy(conda / "env/bin" / program, partial)
            shutil.rmtree(conda)


class ApiServer(Process):
    def __init__(self, lab, etcd_servers, *flags):
        self.directory, self.port = lab.mkdir("apiserver"), free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        ca = lab.ca()
        self._ca, pair = ca.cert, ca.issue("apiserver", use_rsa=True)
        (self.directory / "tokens").write_text(f"{TOKEN},admin,admin,system:masters\n")
        super().__init__("kube-apiserver", [
            BIN / "kube-apiserver", f"--etcd-servers={etcd_servers}", "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1", f"--secure-port={self.port}", "--endpoint-reconciler-type=none",
            f"--tls-cert-file={pair.cert}", f"--tls-private-key-file={pair.key}",
            f"--token-auth-file={self.directory}/tokens", f"--service-account-key-file={pair.key}",
            f"--service-account-signing-key-file={pair.key}", f"--service-account-issuer={self.url}",
            "--service-cluster-ip-range=10.96.0.0/24", *flags], self.directory / "output")

    def ready(self):
        return web.request(f"{self.url}/readyz", headers={"Authorization": f"Bearer {TOKEN}"},
                           tls=ssl.create_default_context(cafile=self._ca)).status == 200

    def kubectl(self, *args, **options):
        return run(BIN / "kubectl", f"--server={self.url}", f"--token={TOKEN}", f"--certificate-authority={self._ca}",
                   f"--cache-dir={self.directory}/cache", *args, **options)


def apiserver(lab, etcd_servers, *flags):
    """A ready kube-apiserver on those comma-joined URLs."""
    return lab.own(ApiServer(lab, etcd_servers, *flags)).start()


class KubeadmEtcd(Process):
    """The release's etcd, run as root with the flags of the manifest."""

    manifest = Path("/etc/kubernetes/manifests/etcd.yaml")

    def __init__(self, directory):
        command = yaml.safe_load(self.manifest.read_text())["spec"]["containers"][0]["command"]
        super().__init__("etcd", command, directory / "output", comm="etcd")

    def ready(self):
        return web.request("http://127.0.0.1:2381/health").status == 200


def kubeadm_etcd(lab, start=True):
    """Has kubeadm write etcd's certificates and manifest below /etc/kubernetes, with data in /var/lib/etcd."""
    directory = lab.mkdir("kubeadm")
    lab.claim("/etc/kubernetes")
    lab.claim("/var/lib/etcd")
    run("ip", "address", "replace", f"{NODE_ADDRESS}/32", "dev", "lo")
    # With the address, socket and version all given, kubeadm looks nothing up.
    version = {"apiVersion": "kubeadm.k8s.io/v1beta4"}
    (directory / "config.yaml").write_text(yaml.safe_dump_all([
        version | {"kind": "InitConfiguration", "localAPIEndpoint": {"advertiseAddress": NODE_ADDRESS},
                   "nodeRegistration": {"name": "n1", "criSocket": "unix:///run/none.sock"}},
        version | {"kind": "ClusterConfiguration", "kubernetesVersion": "v1.33.0"}]))
    for phase in ("certs etcd-ca", "certs etcd-server", "certs etcd-peer", "certs etcd-healthcheck-client",
                  "etcd local"):
        run(BIN / "kubeadm", "init", "phase", *phase.split(), "--config", directory / "config.yaml")
    etcd = lab.own(KubeadmEtcd(directory))
    return etcd.start() if start else etcd


if __name__ == "__main__":
    os.umask(0o022)
    fetch()
