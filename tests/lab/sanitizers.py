"""Finds the sanitizers' reports, which go to files or, from a process that cannot write there, to stderr."""
import re

from .paths import SANITIZER_LOGS

REPORT = re.compile(r"^.*(Sanitizer|: runtime error: )", re.MULTILINE)


def assert_clean(text):
    __tracebackhide__ = True
    match = REPORT.search(text)
    assert not match, f"sanitizer report:\n{text[match.start():][:8000]}"


def assert_none_logged():
    """Each report fails one test only."""
    __tracebackhide__ = True
    reports = []
    for path in SANITIZER_LOGS.glob("*"):
        reports.append(path.read_text(errors="replace"))
        path.unlink()
    assert_clean("\n".join(reports))
