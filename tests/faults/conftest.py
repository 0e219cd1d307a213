import os
import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def faulty(trapbox_binary):
    real = Path(os.environ.get("TRAPBOX") or Path(__file__).parents[2] / "build/trapbox")
    if not real.with_name("trapbox-faulty").exists():
        pytest.skip("trapbox-faulty is not built")
    return shutil.copy(real.with_name("trapbox-faulty"), trapbox_binary.parent)
