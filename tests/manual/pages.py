"""The Markdown pages, and the fenced examples in them."""

import re
from dataclasses import dataclass
from pathlib import Path

from support import CHECKOUT

PAGES = sorted([*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/**/*.md")])
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Example:
    page: str  # Its path from docs/, or from the top for a page there.
    line: int
    language: str
    text: str

    def __str__(self) -> str:
        return f"{self.page}:{self.line}"


def name_of(page: Path) -> str:
    return str(page.relative_to(CHECKOUT)).removeprefix("docs/")


EXAMPLES = [
    Example(name_of(page), block.string.count("\n", 0, block.start()) + 1, block[1], block[2])
    for page in PAGES
    for block in FENCED.finditer(page.read_text())
]


def examples_in(language: str, page: str | None = None) -> list[Example]:
    return [each for each in EXAMPLES if each.language == language and page in (None, each.page)]
