"""The manual stays true to the files that it shows and links."""

import re
from pathlib import Path

import pytest

import heldout
from heldout import adapters, qrels
from heldout.cli import _COMMANDS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_resolve_and_listings_match_their_files(page):
    text = page.read_text()
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    for target, anchor in re.findall(r"\]\(([\w./-]+\.md)?#([^)]+)\)", text):
        headings = re.findall(r"^#+ (.*)", (page.parent / (target or page.name)).read_text(), re.M)
        assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
    for target, listing in re.findall(r"\]\(([^)]+\.py)\):\n\n```python\n(.*?)```", text, re.S):
        assert listing == (page.parent / target).read_text(), target


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs" / "api.md").read_text()
    for package in (heldout, adapters, qrels):
        for name in package.__all__:
            assert getattr(package, name)
            assert f"`{name}" in reference, name
    for command in _COMMANDS:
        assert f"`heldout {command}" in reference, command
