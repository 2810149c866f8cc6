"""The storvigil under test."""
import json
import os
import subprocess
import time
from pathlib import Path

import yaml

from . import kits, sanitizers, web
from .paths import binary
from .process import Process, children
from .util import PATIENCE, as_user, free_port, merged, run, wait_until

FAST = {"interval": "100ms", "timeout": "1s", "hung_after": "3s", "host_interval": "200ms", "walk_interval": "2s"}


def _run_ours(name, args, wrapper, code, env=None, **options):
    __tracebackhide__ = True
    result = run(*wrapper, binary(name), *args, check=False, env={**os.environ, **(env or {})}, **options)
    sanitizers.assert_clean(os.fsdecode(result.stderr))
    assert code is None or result.returncode == code, (
        f"{name} {args} exited {result.returncode}, not {code}\n{result.stdout}{result.stderr}")
    return result


def storvigil(*args, code=None, wrapper=(), **options):
    """Runs the command with exactly these arguments; asserts the exit status if `code` is given."""
    __tracebackhide__ = True
    return _run_ours("storvigil", args, wrapper, code, **options)


def hook(*args, code=None, wrapper=(), **options):
    __tracebackhide__ = True
    return _run_ours("storvigil-probe", args, wrapper, code, **options)


def config_for(*watched):
    """The settings that point an agent at clusters, members and scripted sockets."""
    config = {}
    for part in (thing.agent_config() for thing in watched):
        if "etcd" in part:
            config.setdefault("etcd", []).extend(part["etcd"])
        for key, paths in part.get("ceph", {}).items():
            listed = config.setdefault("ceph", {}).setdefault(key, [])
            listed += [str(path) for path in paths if str(path) not in listed]
    return config


class Agent(Process):
    """`storvigil serve` with a configuration file, port, socket and state directory of its own."""

    def __init__(self, directory, config, fast=True, uid=0, wrapper=(), env=None):
        self.directory, self.config_file, self.uid = directory, directory / "storvigil.yaml", uid
        super().__init__("storvigil", [], directory / "stderr", wrapper, env, comm="storvigil")
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.config = {"listen": [f"127.0.0.1:{self.port}"], "socket": directory / "run/agent.sock",
                       "state_dir": directory / "state", "discover": False, **(FAST if fast else {})}
        for name in ("run", "state"):
            (directory / name).mkdir()
            os.chown(directory / name, uid, uid)
        self.configure(config)

    def configure(self, changes):
        """Merges `changes` into the file. A running agent sees them after reload() or restart()."""
        self.config = merged(self.config, changes)
        self.config_file.write_text(yaml.safe_dump(json.loads(json.dumps(self.config, default=os.fspath))))

    @property
    def socket(self):
        return self.config.get("socket", "/run/storvigil/agent.sock")

    @property
    def state_dir(self):
        return self.config.get("state_dir", "/var/lib/storvigil")

    @property
    def _user(self):
        return as_user(self.uid) if self.uid else []

    def command(self):
        return [*self._user, binary(), "serve", "--config", self.config_file, *self.args]

    def ready(self):
        return self.get("/livez", unix=True).status == 200

    def server_pid(self):
        def find():
            return next((pid for pid in children(self.pid)
                         if Path(f"/proc/{pid}/comm").read_text() == "storvigil-http\n"), None)

        return self.wait_for(find, "have a server")

    def get(self, path, unix=False, **options):
        """A Response, whatever its status. Takes `method`, `headers`, `timeout` and `tls`."""
        url = self.url.replace("http:", "https:") if options.get("tls") else self.url
        return web.request(url + path, unix=self.socket if unix else None, **options)

    def _get_ok(self, path):
        response = self.get(path, unix=True)
        assert response.status == 200, f"{path}: {response}"
        return response

    def status(self):
        return self._get_ok("/v1/status").json()

    def targets(self):
        return {target["name"]: target for target in self.status()["targets"]}

    def target(self, name):
        targets = self.targets()
        assert name in targets, f"no target {name} among {sorted(targets)}"
        return targets[name]

    def check(self, target, name="daemon"):
        """A dict with level, reason, message and since."""
        checks = self.target(target)["checks"]
        assert name in checks, f"{target} has no {name} check, only {sorted(checks)}"
        return checks[name]

    def condition(self, type, target=None):
        conditions = (self.target(target) if target else self.status())["conditions"]
        found = [condition for condition in conditions if condition["type"] == type]
        assert found, f"no condition {type} in {conditions}"
        return found[0]

    def wait_reason(self, target, check, reason, timeout=PATIENCE, message=""):
        """Returns the check once it has that reason (or one of a tuple) and its message contains `message`."""
        __tracebackhide__ = True
        reasons = (reason,) if isinstance(reason, str) else reason

        def attempt():
            found = self.check(target, check)
            assert found["reason"] in reasons and message in found["message"], json.dumps(found)
            return found

        return self.wait_for(attempt, f"call {target}/{check} {reason} {message}".rstrip(), timeout)

    def wait_condition(self, type, status, target=None, timeout=PATIENCE):
        __tracebackhide__ = True

        def attempt():
            found = self.condition(type, target)
            assert found["status"] == status, json.dumps(found)
            return found

        return self.wait_for(attempt, f"set {type} to {status}", timeout)

    def wait_http(self, path, status=200, timeout=PATIENCE):
        __tracebackhide__ = True

        def attempt():
            response = self.get(path, unix=True)
            assert response.status == status, response
            return response

        return self.wait_for(attempt, f"answer {path} with {status}", timeout)

    def wait_log(self, text, timeout=PATIENCE):
        __tracebackhide__ = True
        wait_until(lambda: text in self.log(), f"{text!r} in the agent's log", timeout)

    def reasons_during(self, seconds, target, check="daemon"):
        """The set of reasons that the check had during that time."""
        seen, deadline = set(), time.monotonic() + seconds
        while not seen or time.monotonic() < deadline:
            seen.add(self.check(target, check)["reason"])
            time.sleep(0.05)
        return seen

    def metrics(self, path="/metrics"):
        return web.Metrics(self._get_ok(path).text)

    def promtool(self, path="/metrics"):
        __tracebackhide__ = True
        result = run(kits.PEERS.bin / "promtool", "check", "metrics", input=self._get_ok(path).text)
        assert not result.stdout + result.stderr, result.stdout + result.stderr

    def cli(self, command, *args, **options):
        """`storvigil COMMAND --config FILE ARGS` as the agent's user. It works without start() too."""
        __tracebackhide__ = True
        return storvigil(command, "--config", self.config_file, *args, **{"wrapper": self._user, **options})

    def cli_json(self, command, *args, **options):
        __tracebackhide__ = True
        return json.loads(self.cli(command, "--json", *args, **options).stdout)

    def hook(self, *args, timeout="10s", **options):
        """storvigil-probe on this agent's socket; patient, so that a loaded machine does not make `live` pass."""
        __tracebackhide__ = True
        return hook("--socket", self.socket, "--timeout", timeout, *args, **options)

    def reload(self, changes=None):
        __tracebackhide__ = True
        self.configure(changes or {})
        self.cli("reload", code=0)

    def close(self):
        """Stops it gently, so that leaks are reported, and fails if that goes wrong."""
        __tracebackhide__ = True
        try:
            code = self.stop() if self.running else 0
        except subprocess.TimeoutExpired:
            code = "nothing: it ignored SIGTERM"
        super().close()
        sanitizers.assert_clean(self.log())
        assert code == 0, f"on SIGTERM the agent exited with {code}\n{self.tail()}"
