"""How soon pollers hear of a change."""
import contextlib
import select
import signal
import time

from lab.clients import connect, readable, receive, send, settled_tag

from . import Figure, row

POLLS = 500


def time_polls(agent, change):
    """Seconds from the change to the first reply and to the last."""
    tag = settled_tag(agent)
    with contextlib.ExitStack() as stack, select.epoll() as waiting:
        polls = [send(stack.enter_context(connect(agent)), "/v1/status?wait=1m", tag) for _ in range(POLLS)]
        for poll in polls:
            waiting.register(poll, select.EPOLLIN | select.EPOLLONESHOT)
        assert not readable(polls, 0.5)
        start, times = time.monotonic(), []
        change()
        while len(times) < POLLS:
            times += [time.monotonic() - start for _ in waiting.poll()]
        assert {receive(poll).status for poll in polls} == {200}
    return times[0], times[-1]


@row
def long_poll(bench):
    agent = bench.agent()
    # A reload is a change that starts at a known moment, where a killed daemon takes a while to exit.
    rounds = [time_polls(agent, lambda: agent.signal(signal.SIGHUP)) for _ in range(5)]
    for which, times, target in zip(("first", "last"), zip(*rounds), (0.01, 0.1)):
        yield Figure(f"A change reaches the {which} of {POLLS} long polls, worst of 5", max(times), "s", target)
