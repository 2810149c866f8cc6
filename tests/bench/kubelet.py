"""Runs probes as the kubelet does, and notes what it would have done. Nothing is restarted."""
import dataclasses
import math
import subprocess
import time


@dataclasses.dataclass(frozen=True)
class Timings:
    period: float
    timeout: float
    failures: float = math.inf  # in a row, until a restart
    delay: float = 0


@dataclasses.dataclass
class Record:
    """Seconds from the fault to the first of two failed probes in a row (one may be load), and to a restart."""
    noticed: float = None
    restarted: float = None


def _passes(probe, timeout):
    try:
        return probe(timeout)
    except (OSError, subprocess.TimeoutExpired):
        return False


def follow(probe, timings, begun, horizon, startup=None):
    """`probe` takes a timeout. With `startup`, the daemon has just started and those timings hold until it passes."""
    record, failed_at, current = Record(), [], startup or timings
    # A fault comes half way between two probes, on average.
    due = begun + (startup.delay if startup else timings.period / 2)
    while due < begun + horizon and record.restarted is None:
        time.sleep(max(due - time.monotonic(), 0))
        if _passes(probe, current.timeout):
            failed_at, current = [], timings
        else:
            failed_at.append(time.monotonic() - begun)
            if len(failed_at) == 2:
                record.noticed = record.noticed or failed_at[0]
            if len(failed_at) >= current.failures:
                record.restarted = failed_at[-1]
            elif record.noticed and current.failures == math.inf:
                break
        due = max(due + current.period, time.monotonic())
    return record
