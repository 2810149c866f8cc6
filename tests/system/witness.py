"""Follows an agent's events, so that a wrong verdict is caught however briefly it stood and however slow the test."""

NOT_LIVE = {"Down", "Hung"}


def name_of(daemon):
    return getattr(daemon, "target", daemon.name)


class Witness:
    def __init__(self, agent):
        self.agent = agent
        first = agent.get("/v1/events", unix=True).json()
        self._latest, self._unread = first["latest"], first["events"]

    def catch_up(self):
        """The agent keeps only the latest events, so a long test calls this often."""
        reply = self.agent.get(f"/v1/events?since={self._latest}", unix=True).json()
        assert not reply["missed"], "events were missed"
        self._latest = reply["latest"]
        self._unread += reply["events"]

    def verdicts(self):
        """The changes of `daemon` checks since the last call."""
        self.catch_up()
        events, self._unread = self._unread, []
        return [event for event in events if event["type"] == "verdict" and event["check"] == "daemon"]

    def assert_live(self, but=None):
        """Since the last call nothing was called not live, but for the reasons that `but` has for a target."""
        __tracebackhide__ = True
        verdicts = self.verdicts()
        wrong = [event for event in verdicts if event["reason"] in NOT_LIVE - set((but or {}).get(event["target"], ()))]
        assert not wrong, f"called not live: {wrong}"
        return verdicts

    def wait_ready(self, names, timeout=120):
        """Until they are all ready at once."""
        __tracebackhide__ = True

        def ready():
            self.catch_up()
            targets = self.agent.targets()
            waiting = {name: targets.get(name, {}).get("checks", {}).get("daemon") for name in names
                       if not targets.get(name, {}).get("ready")}
            assert not waiting, waiting
            return True

        self.agent.wait_for(ready, "call every daemon ready", timeout)
