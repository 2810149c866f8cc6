"""./dev demo. Its sandbox shares only the host's network, so that a browser can reach the agent.

The agent has `discover: false`, and cannot see the machine's processes or files in any case.
"""
import os
import subprocess
import sys
import time
from pathlib import Path

from . import kits
from .factory import Lab
from .paths import BIN, in_sandbox
from .sandbox import Sandbox
from .util import interrupt_on_signals

RESTART_AFTER = 20
INNER_DOOR = BIN / "demo"

GUIDE = """
Status page   {url}/
Health        {url}/readyz?verbose
Metrics       {url}/metrics
JSON          {url}/v1/status

Things to try, in another terminal. The prefix runs a command inside the demo; by itself it gives a shell there.

  # What the agent sees
  {inside} storvigil status

  # Crash an OSD: it is Down, and its liveness hook fails. The demo starts it again after {restart} s.
  {inside} pkill -KILL --pidfile {pids}/osd.0
  {inside} storvigil-probe live osd.0

  # Freeze etcd: Unresponsive but live after 3 s, Hung after 30 s. Then let it go on.
  {inside} pkill -STOP --pidfile {pids}/etcd.m0
  {inside} pkill -CONT --pidfile {pids}/etcd.m0

  # Spoil an owner, and mend it.
  {inside} chown root: {keyring}
  {inside} storvigil check osd.1
  {inside} storvigil chown osd.1

Changes of verdict appear below. Ctrl-C stops and removes everything.
"""


def _supervise(daemons, pids, agent):
    """Keeps a pid file for each running daemon, restarts the dead, and echoes the agent's log."""
    died = {}
    with open(agent.output, errors="replace") as log:
        log.seek(0, os.SEEK_END)
        while agent.running:
            for name, daemon in daemons.items():
                if daemon.running:
                    if not (pids / name).exists():
                        (pids / name).write_text(f"{daemon.pid}\n")
                    continue
                (pids / name).unlink(missing_ok=True)
                if time.monotonic() - died.setdefault(name, time.monotonic()) > RESTART_AFTER:
                    print(f"==> Starting {name} again", flush=True)
                    del died[name]
                    daemon.start(wait=False)
            print(log.read(), end="", flush=True)
            time.sleep(0.2)
    raise SystemExit(f"the agent exited with {agent.popen.returncode}:\n{agent.tail()}")


def _settled(agent):
    return all(check["reason"] != "Pending" for target in agent.targets().values()
               for check in target["checks"].values())


def _inside(lab, door):
    print("==> Starting etcd and Ceph", flush=True)
    etcd = lab.etcd()[0]
    ceph = lab.ceph(mons=1, mgrs=1, osds=2, mdss=1, rgws=1)
    ceph.make_filesystem()
    daemons = ceph.daemons | {etcd.target: etcd}
    agent = lab.agent(ceph, etcd, fast=False,
                      config={"socket": None, "state_dir": None, "walk_interval": "10s", "ceph": {"counters": True}})
    Path("/etc/storvigil").mkdir()
    Path("/etc/storvigil/storvigil.yaml").symlink_to(agent.config_file)
    kits.write_script(INNER_DOOR, f'#!/bin/sh\nexec env -i PATH={os.environ["PATH"]} LANG=C.UTF-8 TERM="$TERM" '
                                  f'CEPH_CONF={ceph.conf_file} ETCDCTL_ENDPOINTS={etcd.url} "${{@:-bash}}"\n')
    agent.wait_for(lambda: agent.targets().keys() == daemons.keys() and _settled(agent), "check everything")
    agent.wait_http("/readyz")
    pids = lab.mkdir("pids")
    print(f"\n$ storvigil status\n{agent.cli('status').stdout}", end="")
    print(GUIDE.format(url=agent.url, inside=f"sudo {door}" if os.environ["LAB_SUDO"] else door, pids=pids,
                       keyring=ceph["osd.1"].data_dir / "keyring", restart=RESTART_AFTER), flush=True)
    _supervise(daemons, pids, agent)


def _outside():
    os.umask(0o022)
    os.environ["LAB_SUDO"] = os.environ.get("SUDO_USER", "")
    kits.release().fetch()
    with Sandbox() as sandbox:
        door = sandbox.directory / "inside"
        # In a session of its own, so that Ctrl-C reaches only this process, which then ends everything at once.
        pid = sandbox.start([sys.executable, "-m", "lab.demo", door], own_network=False, stdin=subprocess.DEVNULL,
                            start_new_session=True).pid
        # The inner script exists only in the demo, so a command can never run in other namespaces by mistake.
        kits.write_script(door, f'#!/bin/sh\nexec nsenter --mount=/proc/{pid}/ns/mnt --uts=/proc/{pid}/ns/uts '
                                f'--pid=/proc/{pid}/ns/pid_for_children {INNER_DOOR} "$@"\n')
        return sandbox.process.wait()


def main():
    if in_sandbox():
        return _inside(Lab(prefix="demo-"), sys.argv[1])
    interrupt_on_signals()
    try:
        return _outside()
    except KeyboardInterrupt:
        print("\n==> Stopped and removed everything")
        return 0


if __name__ == "__main__":
    sys.exit(main())
