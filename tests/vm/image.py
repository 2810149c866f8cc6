"""A Debian 12 disk with systemd, and with etcd and Ceph installed from their packages but never started."""
import hashlib
import shutil
import subprocess
from pathlib import Path

from lab import kits

GUEST = Path(__file__).with_name("guest.py")

PACKAGES = ("systemd-sysv", "dbus", "udev", "linux-image-cloud-amd64", "lvm2", "procps", "curl", "man-db",
            "bash-completion", "python3", "etcd-server", "etcd-client", "ceph-mon", "ceph-osd",
            "libcjson1", "libcurl4", "libmicrohttpd12", "libyaml-0-2")

SETUP = r"""
echo n1 >/etc/hostname
echo '127.0.0.1 localhost n1' >/etc/hosts
: >/etc/resolv.conf
echo '/dev/vda / ext4 defaults 0 0' >/etc/fstab
rm -f /var/lib/man-db/auto-update
mkdir -p /etc/systemd/system.conf.d
printf '[Manager]\nDefaultTimeoutStartSec=15min\n' >/etc/systemd/system.conf.d/emulated.conf
cat >/etc/systemd/system/lab.service <<END
[Service]
ExecStart=/usr/bin/python3 -S /usr/local/lib/guest.py
Environment=HOME=/root
Restart=always
[Install]
WantedBy=multi-user.target
END
systemctl enable lab.service
systemctl disable etcd.service ceph-crash.service
systemctl mask getty.target apt-daily.timer apt-daily-upgrade.timer man-db.timer e2scrub_reap.service
"""


def fetch():
    """The directory with `disk`, `kernel` and `initrd`."""
    recipe = repr(PACKAGES) + SETUP + GUEST.read_text()
    path = kits.CACHE / f"vm-{hashlib.sha256(recipe.encode()).hexdigest()[:8]}"
    with kits.building(path, "a Debian 12 machine") as partial:
        if partial:
            _build(partial)
    return path


def _build(directory):
    root = directory / "root"
    (directory / "setup").write_text(SETUP)
    subprocess.run(["unshare", "--mount", "--pid", "--fork", "--mount-proc", "mmdebstrap", "--quiet", "--variant=apt",
                    f"--include={','.join(PACKAGES)}", "--dpkgopt=force-unsafe-io",
                    f"--customize-hook=copy-in {GUEST} /usr/local/lib",
                    f'--customize-hook=chroot "$1" sh -e <{directory}/setup',
                    "bookworm", root, f"deb {kits.mirror()} bookworm main"], check=True)
    shutil.copy(next(root.glob("boot/vmlinuz-*")), directory / "kernel")
    shutil.copy(next(root.glob("boot/initrd.img-*")), directory / "initrd")
    subprocess.run(["mke2fs", "-q", "-t", "ext4", "-d", root, directory / "disk", "24G"], check=True)
    shutil.rmtree(root)
