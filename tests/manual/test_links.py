"""Links between the pages, and the source files that they name, lead somewhere."""

import re
from pathlib import Path

import pytest

from manual.pages import FENCED, PAGES, name_of
from support import CHECKOUT

SOURCE_PATH = re.compile(
    r"`((?:base|bench|emulation|guest|packaging|proto|supervisor|tests|tools|vfs)/[a-z0-9_./-]*)`"
)


def prose_of(page: Path) -> str:
    return FENCED.sub("", page.read_text())


def anchors_in(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_and_paths_exist(page: Path) -> None:
    broken = [path for path in SOURCE_PATH.findall(prose_of(page)) if not (CHECKOUT / path).exists()]
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_in(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_the_index_has_every_page() -> None:
    docs = CHECKOUT / "docs"
    listed = {docs / path for path in re.findall(r"\]\(([^)#]*)", (docs / "README.md").read_text())}
    assert set(docs.glob("*/*.md")) <= listed
