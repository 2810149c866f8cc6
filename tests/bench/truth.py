"""Runs the same faults past storvigil, Rook's probe and etcd's endpoints, and prints who did what: docs/truth.md."""
import concurrent.futures
import os
import sys
import time

from lab import Lab, binary, etcd_version, release, request, run, storvigil

from .frame import Table, show
from .kubelet import Record, Timings, follow
from .measure import hardware
from .truth_faults import ceph_faults, etcd_faults

HORIZON = 420  # longer than every probe's patience, but for Rook's two hours at an OSD's start

ROOK_LIVE, ROOK_START = Timings(10, 5, 3), Timings(10, 5, 720, delay=10)
KUBEADM_LIVE, KUBEADM_START, KUBEADM_READY = Timings(10, 15, 8), Timings(10, 15, 24, delay=10), Timings(1, 15)
WATCHING = Timings(0.1, 15)
COLUMNS = ("storvigil", "Rook's probe", "`/health`", "`/livez`", "`/readyz`")


def _command(*words):
    return lambda timeout: run(*words, check=False, timeout=timeout).returncode == 0


def _url(url):
    return lambda timeout: request(url, timeout=timeout).status < 400


def _probes(fault, agent):
    """{column: (probe, its timings, those at a start)}. The hook takes the place of the probe that it would replace."""
    daemon = fault.daemon
    hook = _command(binary("storvigil-probe"), "--socket", agent.socket, "live", fault.target)
    ours = {"verdict": (_url(f"{agent.url}/readyz/{fault.target}"), WATCHING, None)}
    if fault.target.startswith("etcd"):
        return ours | {"storvigil": (hook, KUBEADM_LIVE, KUBEADM_START), **{
            f"`{path}`": (_url(daemon.metrics_url + path), timings, KUBEADM_START)
            for path, timings in (("/health", KUBEADM_LIVE), ("/livez", KUBEADM_LIVE), ("/readyz", KUBEADM_READY))}}
    rook = release().command("env", "-i", "/usr/bin/ceph", "--admin-daemon", daemon.socket,
                             "mon_status" if daemon.kind == "mon" else "status")
    return ours | {"storvigil": (hook, ROOK_LIVE, ROOK_START), "Rook's probe": (_command(*rook), ROOK_LIVE, ROOK_START)}


def _cell(fault, record, reasons=()):
    if record.noticed is None:
        return "**missed**"
    words = [f"{record.noticed:.{int(record.noticed < 9.95)}f} s", *filter(None, [" → ".join(reasons)])]
    if record.restarted is not None:
        words.append(("restart at {:.0f} s" if fault.restart_helps else "**needless restart at {:.0f} s**")
                     .format(record.restarted))
    return ", ".join(words)


def _reasons(events, fault):
    """The first that was a sign of trouble, and the last."""
    said = [f"`{event['reason']}`" for event in events if event["type"] == "verdict" and event["level"] != "ok"
            and (event["target"], event["check"]) == (fault.target, "daemon")]
    return list(dict.fromkeys(said[:1] + said[-1:]))


def _table(results, events):
    rows = []
    for fault, records in results:
        records["storvigil"] = Record(records["verdict"].noticed, records["storvigil"].restarted)
        rows.append([fault.what, "yes" if fault.restart_helps else "no",
                     *(_cell(fault, records[column], _reasons(events, fault) if column == "storvigil" else ())
                       if column in records else "" for column in COLUMNS)])
    for heading, counts in (
            ("Faults missed", lambda fault, record: record.noticed is None),
            ("Needless restarts", lambda fault, record: record.restarted is not None and not fault.restart_helps)):
        tallies = ([counts(fault, records[column]) for fault, records in results if column in records]
                   for column in COLUMNS)
        rows.append([f"**{heading}**", "", *(f"{sum(tally)} of {len(tally)}" for tally in tallies)])
    return Table(["Fault", "A restart helps", *COLUMNS], rows)


def _begin(fault, agent, pool):
    probes = _probes(fault, agent)
    if not fault.starts:
        agent.wait_http(f"/readyz/{fault.target}")
        assert all(probe(60) for probe, _, _ in probes.values()), f"a probe fails before the fault: {fault.what}"
    fault.begin()
    begun = time.monotonic()
    return {column: pool.submit(follow, probe, timings, begun, HORIZON, startup if fault.starts else None)
            for column, (probe, timings, startup) in probes.items()}


def main():
    with Lab() as lab, concurrent.futures.ThreadPoolExecutor(100) as pool:
        faults = ceph_faults(lab) + etcd_faults(lab)
        entries = [fault.daemon.entry(name=fault.target.removeprefix("etcd.")) for fault in faults
                   if fault.target.startswith("etcd")]
        agent = lab.agent(config={"discover": None, "etcd": entries}, fast=False)
        agent.wait_for(lambda: agent.status()["firstPassOver"], "end its first pass")
        agent.wait_http("/readyz/mon.b")
        since = agent.get("/v1/events").json()["latest"]
        print(f"==> {len(faults)} faults, side by side for {show(HORIZON, 's')}", file=sys.stderr, flush=True)
        running = [_begin(fault, agent, pool) for fault in faults]
        results = [(fault, {column: future.result() for column, future in futures.items()})
                   for fault, futures in zip(faults, running)]
        events = agent.get(f"/v1/events?since={since}").json()
        assert not events["missed"], "more events than the agent keeps"
        for fault in faults:
            assert fault.daemon.running or "crash" in fault.what, f"the daemon ended by itself: {fault.what}"
        print(_table(results, events["events"]))
    print(f"\n{storvigil('--version', code=0).stdout.strip()}, etcd {'.'.join(map(str, etcd_version()))}, "
          f"Ceph {run('ceph-osd', '--version').stdout.split()[2]}; {hardware()}; "
          f"load average {os.getloadavg()[1]:.1f}.")


main()
