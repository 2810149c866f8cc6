"""Instruments."""
import dataclasses
import functools
import json
import os
import re
import shlex
import shutil
import tempfile
import time
from pathlib import Path

from lab import GIB, family, run


@dataclasses.dataclass
class Timing:
    wall: float  # the median, in seconds
    cpu: float  # the mean


def time_command(*command, kit=None, runs=None, prepare=None, check=True):
    """Times a command with hyperfine. With `kit` it runs among that kit's files, and entering them is not timed."""
    with tempfile.TemporaryDirectory() as scratch:
        hyperfine = shutil.copy(shutil.which("hyperfine"), scratch)
        options = [*(["--runs", runs] if runs else ["--warmup", 3]), *([] if check else ["--ignore-failure"]),
                   *(["--prepare", shlex.join(map(str, prepare))] if prepare else [])]
        run(*(kit.command(hyperfine) if kit else [hyperfine]), "--shell=none", "--export-json", f"{scratch}/out",
            *options, shlex.join(map(str, command)), timeout=None)
        result = json.loads(Path(scratch, "out").read_text())["results"][0]
    return Timing(result["median"], result["user"] + result["system"])


def take_turns(*measures, best=min, rounds=3):
    """The best round of each function. They take turns, so that a noisy moment costs all alike."""
    return [best(figures) for figures in zip(*([measure() for measure in measures] for _ in range(rounds)))]


def requests_per_second(*urls, rounds=3, seconds=2, headers=()):
    """The best round of `wrk -t1 -c16` for each URL."""
    def once(url):
        output = run("wrk", "-t1", "-c16", f"-d{seconds}s", *(f"-H{header}" for header in headers), url).stdout
        assert "Non-2xx" not in output and "Socket errors" not in output, output
        return float(re.search(r"Requests/sec:\s+(\S+)", output)[1])

    return take_turns(*(functools.partial(once, url) for url in urls), best=max, rounds=rounds)


def cpu_seconds(pid):
    """Used so far by a process and its descendants, ended ones included."""
    total = 0
    for member in family(pid):
        reaped = Path(f"/proc/{member}/stat").read_text().rpartition(")")[2].split()[13:15]
        total += time.clock_gettime(~member << 3 | 2) + sum(map(int, reaped)) / 100  # clock_getcpuclockid(3)
    return total


def cpu_share(pid, seconds):
    """The share of one core that a process and its descendants use over that time."""
    before, start = cpu_seconds(pid), time.monotonic()
    time.sleep(seconds)
    return (cpu_seconds(pid) - before) / (time.monotonic() - start)


def pss(pid, part="Pss"):
    """In bytes, of a process and its descendants. "Pss_Anon" leaves out libraries, whose share varies with others."""
    return sum(1024 * int(re.search(rf"^{part}:\s+(\d+)", Path(f"/proc/{member}/smaps_rollup").read_text(), re.M)[1])
               for member in family(pid))


def hardware():
    cpu = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / GIB
    return (f"Linux {os.uname().release} on {len(os.sched_getaffinity(0))} cores of "
            f"{cpu[1] if cpu else os.uname().machine} with {memory:.0f} GiB")
