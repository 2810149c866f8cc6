"""Where things are, inside and outside a sandbox."""
import os
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BIN = Path("/run/lab/bin")
SANITIZER_LOGS = Path("/run/lab/sanitizers")
DISK = Path("/var/tmp")


def build_dir():
    return Path(os.environ.get("LAB_BUILD", SOURCE / "build/sanitize")).resolve()


def in_sandbox():
    return "LAB_SANDBOX" in os.environ


def binary(name="storvigil"):
    return (BIN if in_sandbox() else build_dir()) / name
