"""What the tests of which daemon is which target share."""
import time

from lab import holds, wait_until

DISCOVER = {"discover": True}


def settles_on(agent, wanted):
    """Waits for exactly these targets with these `daemon` reasons, and sees them stay so."""
    def attempt():
        assert {name: target["checks"]["daemon"]["reason"] for name, target in agent.targets().items()} == wanted
        return True

    agent.wait_for(attempt, f"settle on {wanted}")
    holds(attempt, 0.6)


def wait_past(timestamp):
    """So that a time that moves would show."""
    wait_until(lambda: time.strftime("%FT%TZ", time.gmtime()) > timestamp, "a later second")


def enable(lab, unit):
    (wants := lab.claim("/etc/systemd/system/some.target.wants")).mkdir(parents=True)
    (wants / unit).touch()
    return wants
