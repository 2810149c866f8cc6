"""The etcd probe beside `etcdctl endpoint health`."""
from lab import binary

from . import Comparison, cpu_share, row, time_command

PEER = "`etcdctl endpoint health`"


def etcdctl_health(member):
    cluster = member.cluster
    tls = [f"--cacert={cluster.ca.cert}", f"--cert={cluster.client.cert}", f"--key={cluster.client.key}"] \
        if cluster.ca else []
    return time_command("etcdctl", f"--endpoints={member.url}", *tls, "endpoint", "health")


@row
def etcd_hook(bench):
    agent = bench.agent()
    agent.hook("ready", "etcd", code=0)
    ours = time_command(binary("storvigil-probe"), "--socket", agent.socket, "live", "etcd")
    yield Comparison("One etcd hook", ours.wall, "s", PEER, etcdctl_health(bench.etcd).wall, 10)


@row
def etcd_cycle(bench):
    """What a second costs an agent that watches one member of three, less what it costs one that watches nothing."""
    idle = bench.lab.agent(fast=False)
    floor = cpu_share(idle.pid, 20)
    idle.stop()
    for tls in (False, True):
        cluster = bench.lab.etcd(3, tls=tls)
        agent = bench.lab.agent(cluster[0], fast=False)
        agent.wait_condition("Ready", "True", cluster[0].target)
        yield Comparison(f"CPU of one etcd cycle{' over mTLS' if tls else ''}, other members included",
                         cpu_share(agent.pid, 20) - floor, "s", PEER, etcdctl_health(cluster[0]).cpu, 10)
        agent.stop()
        cluster.close()
