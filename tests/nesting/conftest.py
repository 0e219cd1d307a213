import shutil
from pathlib import Path

import pytest

from network.conftest import resolver, serve  # noqa: F401


@pytest.fixture(scope="session")
def tools(public_folder: Path) -> tuple[str, ...]:
    """The options that put the programs of guest/ in /tools."""
    folder = shutil.copytree(Path(__file__).with_name("guest"), public_folder / "nesting-tools")
    return ("--ro", f"{folder}:/tools")
