"""The README and the docs, as their samples, links and headings."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def samples(page, language=None):
    """(language, code) of each fenced block. One without a language shows output or a layout."""
    found = FENCED.findall(page.read_text())
    return [(kind, code) for kind, code in found if kind and language in (None, kind)]


def links(page):
    return re.findall(r"\]\(([^)\s]+)\)", _prose(page))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", _prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def _prose(page):
    return FENCED.sub("", page.read_text())
