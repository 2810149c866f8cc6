"""A second opinion on etcd: clients of our own read from each member, and the agent's verdicts are held to that."""
import collections
import contextlib
import http.client
import json
import threading
import time

from witness import Witness

PERIOD = 0.05
# In seconds, for an agent whose `timeout` is 1 s: far below the time that it gives a read, and just above.
SLOW, DEADLINE = 0.3, 0.8

# `leader` is the one that the member named both before and after the read, if it did.
Read = collections.namedtuple("Read", "start end served leader")
# It began between `earliest` and `latest`.
Change = collections.namedtuple("Change", "earliest latest reason message")


class Client:
    def __init__(self, member):
        self.reads = []
        self._connection = http.client.HTTPSConnection(
            "127.0.0.1", member.port, timeout=DEADLINE, context=member.cluster.ca.client_context(member.cluster.client))

    def _call(self, path, body="{}"):
        try:
            self._connection.request("POST", path, body)
            reply = self._connection.getresponse()
            text = reply.read()
            return json.loads(text) if reply.status == 200 else {}
        except (OSError, http.client.HTTPException):
            self.close()
            return {}

    def _leader(self):
        return int(self._call("/v3/maintenance/status").get("leader", 0))

    def read(self):
        start, leader = time.monotonic(), self._leader()
        served = bool(leader and self._call("/v3/kv/range", '{"key": "AA=="}'))
        end = time.monotonic()
        self.reads.append(Read(start, end, served, leader if served or leader == self._leader() else 0))

    def close(self):
        self._connection.close()


def stretches(reads):
    """(from, until, serving) of the times for which it is sure that reads succeeded promptly, or that they failed."""
    found = []
    for before, read in zip(reads, reads[1:]):
        if before.served != read.served or (read.served and read.end - before.start > SLOW):
            continue
        if found and found[-1][1] == before.start:
            found[-1][1] = read.start
        else:
            found.append([before.end, read.start, read.served])
    return found


class SecondOpinion(contextlib.ExitStack):
    """For a cluster with TLS. The agent may be `lag` seconds behind the clients, and no more."""

    def __init__(self, agent, cluster, lag):
        super().__init__()
        self.lag, self.worst_lag = lag, {"succeeded": 0, "failed": 0}
        self.disagreements = []
        self._ids = {member: int(member.id, 16) for member in cluster}
        self._clients = {member: self.enter_context(contextlib.closing(Client(member))) for member in cluster}
        self._events, self._asked_at = Witness(agent), time.monotonic()
        self._events.verdicts()
        self._changes = {member.target: [Change(self._asked_at, self._asked_at, "Healthy", "")] for member in cluster}
        self._judged_at = self._asked_at
        self._threads = [self._repeat(job) for job in (self._follow, *(each.read for each in self._clients.values()))]

    def _repeat(self, job):
        done = threading.Event()

        def loop():
            while not done.wait(PERIOD):
                job()

        thread = threading.Thread(target=loop)
        thread.start()
        self.callback(thread.join)
        self.callback(done.set)
        return thread

    def _follow(self):
        asked_at = time.monotonic()
        for event in self._events.verdicts():
            self._changes.get(event["target"], []).append(
                Change(self._asked_at, time.monotonic(), event["reason"], event["message"]))
        self._asked_at = asked_at

    def _really_stalled(self, change, reads, victim):
        """A starved machine can stall a member. The loss of its leader is another matter."""
        return any(read.leader not in (0, self._ids[victim]) and read.end - read.start > SLOW / 2
                   and change.earliest - self.lag < read.end and read.start < change.latest for read in reads)

    def _disagreements(self, member, victim, since, until):
        reads = [read for read in self._clients[member].reads if read.end > since - 2 * self.lag]
        changes = list(self._changes[member.target])
        for change, ended in zip(changes, [change.earliest for change in changes[1:]] + [until]):
            if ended < since - self.lag:
                continue
            said = f"{member.target} was {change.reason} ({change.message})"
            if (change.reason == "Stalled" and member is not victim and since <= change.earliest < until
                    and not self._really_stalled(change, reads, victim)):
                yield f"{said}, but no read was slow under a leader that was well"
            for start, end, serving in stretches(reads):
                last = min(end, ended)
                if serving != (change.reason == "Healthy") and last >= change.latest:
                    outcome = "succeeded" if serving else "failed"
                    self.worst_lag[outcome] = max(self.worst_lag[outcome], round(last - start, 2))
                    if last - start > self.lag:
                        yield f"{said} after {last - start:.1f} s of reads that {outcome}"

    def judge(self, victim):
        """Since the last call, during which only that member was harmed, and not by a slow disk."""
        since, self._judged_at = self._judged_at, self._asked_at
        for member in self._clients:
            for text in self._disagreements(member, victim, since, self._judged_at):
                print(text, flush=True)
                self.disagreements.append(text)
        assert all(thread.is_alive() for thread in self._threads), "a witness has died"
