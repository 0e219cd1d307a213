from pathlib import Path

import pytest

from support import Compiler


@pytest.fixture(scope="session")
def meddle(compile_c: Compiler) -> Path:
    return compile_c(
        Path(__file__).with_name("meddle.c"), flags=["-static", "-pthread", "-Wno-unused-result"]
    )
