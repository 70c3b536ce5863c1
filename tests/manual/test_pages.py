"""The manual's links lead somewhere, and every page can be found."""

import re

import pytest

from tests.manual.pages import PAGES, ROOT, name_of, prose


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


def links(page):
    found = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), target


def test_the_contents_list_every_page():
    contents = ROOT / "docs/README.md"
    listed = {target for target, _ in links(contents)}
    assert [page for page in PAGES[1:] if page not in {*listed, contents}] == []
