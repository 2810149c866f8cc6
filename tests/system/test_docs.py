"""The manual names every reason and metric that the source has, and its links lead somewhere."""
import re

from lab import SOURCE

PAGES = [*SOURCE.glob("*.md"), *SOURCE.glob("docs/**/*.md")]
ROWS = {name for page in SOURCE.glob("docs/*.md") for cell in re.findall(r"^\|([^|]*)\|", page.read_text(), re.M)
        for name in re.findall(r"`(\w+)", cell)}


def source(*folders):
    return "".join(path.read_text() for folder in folders for path in (SOURCE / folder).rglob("*.c"))


def test_every_reason_is_produced_and_has_a_row():
    reasons = dict(re.findall(r'X\((\w+), "(\w+)", [A-Z]+,', (SOURCE / "probes/verdict.h").read_text()))
    assert len(reasons) > 50
    assert not set(reasons.values()) - ROWS
    assert not set(reasons) - set(re.findall(r"\bREASON_(\w+)", source("probes", "agent")))


def test_every_measurement_has_a_row():
    tables = re.findall(r"const Metric \w+\[\w*\] = \{(.*?)\};", source("probes"), re.S)
    names = {f"storvigil_{name}" for table in tables for name in re.findall(r'\{\s*(?:\.name = )?"(\w+)",', table)}
    served = (SOURCE / "agent/serve/metrics.c").read_text()
    own = re.findall(r'(?:single\(writer, |family\(writer, |^ +\{)"(\w+)", "', served, re.M)
    assert len(names) > 20 and len(own) > 10
    names |= {f"storvigil_{name}" for name in own}
    assert not names - ROWS


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    links = [(page, page.parent / (path or page.name), anchor) for page in PAGES
             for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", page.read_text())]
    assert links
    assert not [(page.name, goal.name, anchor) for page, goal, anchor in links
                if not goal.exists() or (anchor and anchor not in anchors(goal))]
