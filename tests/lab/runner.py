"""Runs pytest files, each in a sandbox of its own and several at a time. Other options go to pytest."""
import argparse
import collections
import concurrent.futures
import os
import subprocess
import sys
import time
import xml.etree.ElementTree
from pathlib import Path

from . import kits
from .paths import SOURCE
from .sandbox import Sandbox
from .util import interrupt_on_signals

NO_TESTS_COLLECTED = 5


def _parse():
    parser = argparse.ArgumentParser(prog="./dev system", usage="%(prog)s [FILE[::TEST]...] [OPTION...]",
                                     description=__doc__, allow_abbrev=False)
    parser.add_argument("--release", choices=kits.RELEASES, default=kits.DEFAULT_RELEASE,
                        help="the Debian release whose etcd and Ceph are used (%(default)s)")
    parser.add_argument("-j", "--jobs", type=int, default=min(3 * len(os.sched_getaffinity(0)), 8),
                        help="files at a time (%(default)s)")
    parser.add_argument("--shell", nargs=argparse.REMAINDER, help="run this command in a sandbox instead of tests")
    return parser.parse_known_args()


def _select(words):
    """Splits the command line into {file: [what to run in it]} and pytest's options."""
    files, options = collections.defaultdict(list), []
    for word in words:
        path, separator, test = word.partition("::")
        if path.endswith(".py"):
            if not os.path.exists(path):
                sys.exit(f"no such test file: {path}")
            files[Path(path).resolve()].append(f"{Path(path).resolve()}{separator}{test}")
        elif "/" in word and os.path.isdir(word):
            files.update({file: [file] for file in Path(word).resolve().rglob("test_*.py")})
        else:
            options.append(word)
    return files or {file: [file] for file in (SOURCE / "tests/system").rglob("test_*.py")}, options


def _count(report, code):
    counts = collections.Counter()
    if report.exists():
        for case in xml.etree.ElementTree.parse(report).iter("testcase"):
            outcomes = {child.tag for child in case}
            counts["failed" if outcomes & {"failure", "error"} else
                   "skipped" if "skipped" in outcomes else "passed"] += 1
    if code not in (0, NO_TESTS_COLLECTED) and not counts["failed"]:
        counts["failed"] = 1
    return counts


def _summary(counts):
    skipped = f", {counts['skipped']} skipped" if counts["skipped"] else ""
    return f"{counts['passed']} passed, {counts['failed']} failed{skipped}"


class Runner:
    def __init__(self, options, live):
        self.options, self.live, self.started = options, live, []

    def run_file(self, file, selected):
        start = time.monotonic()
        with Sandbox() as sandbox, open(sandbox.directory / "output", "w+", errors="replace") as output:
            streams = {} if self.live else {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            self.started.append(sandbox.start(
                [sys.executable, "-m", "pytest", "--junitxml=/var/tmp/report.xml", *self.options, *selected],
                **streams))
            code = sandbox.process.wait()
            counts = _count(sandbox.disk / "report.xml", code)
            output.seek(0)
            details = output.read() if counts["failed"] or "-s" in self.options else ""
        if counts and not self.live:
            print(f"{details}{os.path.relpath(file, SOURCE)}: {_summary(counts)} in {time.monotonic() - start:.0f} s",
                  flush=True)
        return counts

    def run(self, files, jobs):
        # Those that start Ceph, then the long ones, so that the last to finish is a quick one.
        order = sorted(files, key=lambda file: (".ceph(" in file.read_text(), file.stat().st_size), reverse=True)
        with concurrent.futures.ThreadPoolExecutor(jobs) as pool:
            try:
                return sum(pool.map(self.run_file, order, map(files.get, order)), collections.Counter())
            except KeyboardInterrupt:
                pool.shutdown(wait=False, cancel_futures=True)
                for process in self.started:
                    process.kill()
                raise


def main():
    arguments, words = _parse()
    os.environ["LAB_RELEASE"] = arguments.release
    os.umask(0o022)
    kits.release().fetch()
    kits.PEERS.fetch()
    if arguments.shell is not None:
        with Sandbox() as sandbox:
            return sandbox.start(arguments.shell or ["bash"]).wait()
    files, options = _select(words)
    counts = Runner(options, live=len(files) == 1).run(files, arguments.jobs)
    print(_summary(counts))
    return 0 if counts["passed"] and not counts["failed"] else 1


if __name__ == "__main__":
    interrupt_on_signals()
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
