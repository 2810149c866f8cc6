"""storvigil chown beside GNU chown -R, on a real disk with warm caches."""
import json
import statistics
import time

from lab import binary, run
from lab.trees import fill, give, nest, stamps

from . import Comparison, Figure, row

USER = 1000
OURS = (binary(), "chown", "--json", "--owner")
GNU = ("chown", "-R")


def _seconds(command, uid, tree):
    start = time.perf_counter()
    output = run(*command, f"{uid}:{uid}", tree, timeout=None).stdout
    return time.perf_counter() - start, json.loads(output) if output else None


def _race(tree, wrong, runs):
    """The median times of ours and GNU's, taking turns. A tree is all wrong for each new owner."""
    ours, theirs = [], []
    give(tree, USER)
    for _ in range(runs):
        run("sync", "--file-system", tree, timeout=None)
        seconds, report = _seconds(OURS, USER + wrong, tree)
        assert report["changed"] == (report["examined"] if wrong else 0), report
        ours.append(seconds)
        run("sync", "--file-system", tree, timeout=None)
        theirs.append(_seconds(GNU, USER, tree)[0])
    return statistics.median(ours), statistics.median(theirs)


def _compare(what, tree, runs=5, targets=(None, None)):
    for wrong, target in enumerate(targets):
        ours, theirs = _race(tree, wrong, runs)
        job = f"chown {what}, all {'wrong' if wrong else 'right'}"
        yield Comparison(job, ours, "s", "GNU `chown -R`", theirs, target)


def _large(bench, files, runs):
    tree = fill(bench.lab.disk_dir(), files)
    yield from _compare(f"{files:,} files", tree, runs, targets=(3, 0.9))
    before = set(stamps(tree))
    _seconds(OURS, USER, tree)
    yield Figure(f"Inodes written for {files:,} right files", len(set(stamps(tree)) - before), "", at_most=0)


@row
def chown_300k(bench):
    yield from _large(bench, 300_000, runs=5)


@row
def chown_3m(bench):
    yield from _large(bench, 3_000_000, runs=3)


@row
def chown_shapes(bench):
    yield from _compare("100 files", fill(bench.lab.disk_dir(), 100), runs=21)
    yield from _compare("one directory of 300,000", fill(bench.lab.disk_dir(), 300_000, per_directory=300_000))
    yield from _compare("10,000 levels", nest(bench.lab.disk_dir(), 10_000))
