"""./dev demo. It runs outside a sandbox, so that the user's shell and browser can reach it.

The agent has `discover: false`, so it looks only at the demo's own sockets, ports and directories.
"""
import os
import shlex
import signal
import time

from . import kits
from .factory import Lab
from .paths import binary

ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
RESTART_AFTER = 20

GUIDE = """
Status page   {url}/
Health        {url}/readyz?verbose
Metrics       {url}/metrics
JSON          {url}/v1/status

Things to try, in another terminal:

  # What the agent sees
  {storvigil} status {config}

  # Crash an OSD: it is Down, and its liveness hook fails. The demo starts it again after {restart} s.
  sudo pkill -KILL --pidfile {pids}/osd.0
  {probe} --socket {socket} live osd.0

  # Freeze etcd: Unresponsive but live after 3 s, Hung after 30 s. Then let it go on.
  sudo pkill -STOP --pidfile {pids}/etcd.m0
  sudo pkill -CONT --pidfile {pids}/etcd.m0

  # Spoil an owner, and mend it.
  sudo chown root: {keyring}
  sudo {storvigil} check {config} osd.1
  sudo {storvigil} chown {config} osd.1

Changes of verdict appear below. Ctrl-C stops and removes everything.
"""


def _interrupt(*_):
    for ending in ENDINGS:
        signal.signal(ending, signal.SIG_IGN)  # a second Ctrl-C must not cut the clean-up short
    raise KeyboardInterrupt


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


def _run(lab):
    print(f"==> Starting etcd and Ceph in {lab.dir}", flush=True)
    etcd = lab.etcd()[0]
    ceph = lab.ceph(mons=1, mgrs=1, osds=2, mdss=1, rgws=1)
    ceph.make_filesystem()
    daemons = ceph.daemons | {etcd.target: etcd}
    agent = lab.agent(ceph, etcd, fast=False, config={"walk_interval": "10s", "ceph": {"counters": True}})
    for name in daemons:
        agent.wait_http(f"/readyz/{name}")
    pids = lab.mkdir("pids")
    for name, daemon in daemons.items():
        (pids / name).write_text(f"{daemon.pid}\n")
    print(f"\n$ storvigil status\n{agent.cli('status').stdout}", end="")
    print(GUIDE.format(url=agent.url, storvigil=shlex.quote(str(binary())), config=f"--config {agent.config_file}",
                       probe=shlex.quote(str(binary("storvigil-probe"))), socket=agent.socket, pids=pids,
                       keyring=ceph["osd.1"].data_dir / "keyring", restart=RESTART_AFTER), flush=True)
    _supervise(daemons, pids, agent)


def main():
    os.umask(0o022)
    kits.release().fetch()
    # ETCD_DATA_DIR, CEPH_CONF and the like would point the demo's daemons at the machine's own.
    for name in [name for name in os.environ if name.startswith(("ETCD", "CEPH"))]:
        del os.environ[name]
    os.environ["PATH"] = "/usr/sbin:/usr/bin"
    for ending in ENDINGS:
        signal.signal(ending, _interrupt)
    try:
        with Lab(prefix="storvigil-demo-") as lab:
            _run(lab)
    except KeyboardInterrupt:
        print("\n==> Stopped and removed everything")


if __name__ == "__main__":
    main()
