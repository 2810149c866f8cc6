"""Runs the rows and prints Markdown tables."""
import argparse
import importlib
import re
import sys
import traceback
from pathlib import Path

from lab import Lab, etcd_version, run, storvigil

from .frame import ROWS, Bench, Table
from .measure import hardware

HEADINGS = ["Job", "storvigil", "Beside", "Times better", "Target", ""]


def _setting():
    versions = [storvigil("--version", code=0).stdout.strip(), f"etcd {'.'.join(map(str, etcd_version()))}"]
    for name, *command in (("Ceph", "ceph-osd", "--version"), ("nginx", "nginx", "-v"),
                           ("blackbox_exporter", "prometheus-blackbox-exporter", "--version"),
                           ("node_exporter", "prometheus-node-exporter", "--version")):
        result = run(*command)
        versions.append(name + " " + re.search(r"\d+\.\d+\.\d+", result.stdout + result.stderr)[0])
    return f"{', '.join(versions)}; {hardware()}."


def main():
    for path in sorted(Path(__file__).parent.glob("rows_*.py")):
        importlib.import_module(f"bench.{path.stem}")
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"all by default: {', '.join(ROWS)}")
    chosen = parser.parse_args().rows or list(ROWS)
    for name in set(chosen) - set(ROWS):
        parser.error(f"no row {name}; there are: {', '.join(ROWS)}")

    table, others, status = [], [], 0
    with Lab() as shared:
        bench = Bench(shared)
        for name in chosen:
            print(f"==> {name}", file=sys.stderr, flush=True)
            try:
                with Lab() as bench.lab:
                    for result in ROWS[name](bench):
                        if isinstance(result, Table):
                            others.append(result)
                        else:
                            table.append(result.cells())
            except Exception:  # the other rows are still worth having
                traceback.print_exc()
                table.append([name, "**failed to run**", "", "", "", ""])
                status = 1
    print(*([Table(HEADINGS, table)] if table else []), *others, _setting(), sep="\n\n")
    return status


sys.exit(main())
