"""An emulated machine with no network, whose disk forgets everything when it ends.

As a module: `up` keeps one running for tests to share, and `run SCRIPT` runs a script in it.
"""
import base64
import contextlib
import json
import os
import socket
import subprocess
import sys
import uuid

from lab import SOURCE, wait_until
from lab.util import interrupt_on_signals

from . import image

DIRECTORY = SOURCE / "build/vm"
PATIENCE = 900  # seconds; emulation on a busy host is slow


class Machine:
    def __init__(self):
        DIRECTORY.mkdir(parents=True, exist_ok=True)
        self._directory = os.open(DIRECTORY, os.O_PATH)

    def _connect(self):
        port = socket.socket(socket.AF_UNIX)
        try:
            port.connect(f"/proc/self/fd/{self._directory}/port")  # the real path may be too long for a socket
        except OSError:
            port.close()
            raise
        return port

    @contextlib.contextmanager
    def running(self):
        """Uses the machine that is up already, or else boots one and ends it afterwards."""
        try:
            self._connect().close()
        except OSError:
            with self._qemu() as qemu:
                try:
                    self._wait_for_boot(qemu=qemu)
                    yield self
                finally:
                    qemu.kill()
        else:
            yield self

    def _qemu(self):
        files = image.fetch()
        return subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", "qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-smp", "2",
             "-m", "6G", "-nodefaults", "-display", "none", "-serial", "file:console.log",
             "-kernel", files / "kernel", "-initrd", files / "initrd",
             "-append", "root=/dev/vda rw console=ttyS0 quiet mitigations=off",
             "-drive", f"file={files}/disk,format=raw,if=virtio,snapshot=on", "-device", "virtio-rng",
             "-device", "virtio-serial", "-chardev", "socket,id=lab,path=port,server=on,wait=off",
             "-device", "virtserialport,chardev=lab,name=lab"], cwd=DIRECTORY, stdin=subprocess.DEVNULL)

    def _boot_id(self):
        return self.run("cat /proc/sys/kernel/random/boot_id", timeout=10)

    def _wait_for_boot(self, previous=None, qemu=None):
        def booted():
            if qemu and qemu.poll() is not None:
                raise RuntimeError(f"qemu exited with {qemu.returncode}")
            return self._boot_id() != previous

        wait_until(booted, f"the machine to boot (see {DIRECTORY}/console.log)", PATIENCE, period=1)
        self.attempt("systemctl is-system-running --wait")

    def reboot(self):
        previous = self._boot_id()
        self.run("systemd-run --on-active=1 --timer-property=AccuracySec=1ms systemctl reboot")
        self._wait_for_boot(previous)

    def attempt(self, script, input=b"", timeout=PATIENCE):
        """Runs a bash script as root, with -euo pipefail."""
        request = {"id": uuid.uuid4().hex, "script": script, "input": base64.b64encode(input).decode(),
                   "timeout": timeout}
        with self._connect() as port:
            port.settimeout(timeout + 10)
            port.sendall(b"\n" + json.dumps(request).encode() + b"\n")
            for line in port.makefile("rb"):
                if request["id"].encode() in line:  # others answer requests that were given up
                    reply = json.loads(line)
                    return subprocess.CompletedProcess(script, reply["code"], reply["stdout"], reply["stderr"])
        raise ConnectionError("the machine has gone")

    def run(self, script, **options):
        """The output of a script that must succeed."""
        __tracebackhide__ = True
        done = self.attempt(script, **options)
        assert done.returncode == 0, f"{script}\nexited {done.returncode}\n{done.stdout}{done.stderr}"
        return done.stdout.strip()

    def succeeds(self, script):
        return self.attempt(script).returncode == 0

    def write(self, path, content):
        self.run(f"install -D -m 644 /dev/stdin {path}",
                 input=content if isinstance(content, bytes) else content.encode())

    def property(self, unit, name):
        return self.run(f"systemctl show --value -p {name} {unit}")

    def wait(self, condition, what):
        __tracebackhide__ = True
        return wait_until(condition, what, PATIENCE / 3, period=1)

    def status(self):
        return json.loads(self.run("curl -sf http://127.0.0.1:19926/v1/status"))

    def target(self, name):
        targets = {target["name"]: target for target in self.status()["targets"]}
        assert name in targets, f"no {name} among {list(targets)}"
        return targets[name]

    def wait_reason(self, target, check, reason, message=""):
        __tracebackhide__ = True

        def reached():
            found = self.target(target)["checks"].get(check)
            assert found and found["reason"] == reason and message in found["message"], found
            return found

        return self.wait(reached, f"{target}'s {check} to be {reason}")


def main(verb, *words):
    if verb == "run":
        done = Machine().attempt(" ".join(words))
        print(done.stdout + done.stderr, end="")
        return done.returncode
    interrupt_on_signals()
    with contextlib.suppress(KeyboardInterrupt), Machine().running():
        print("The machine is up: ./dev vm uses it, and ./dev vm run SCRIPT looks inside. Ctrl-C ends it.", flush=True)
        os.wait()
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
