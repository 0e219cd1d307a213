"""Small steps that the tests of images share."""

import json
import subprocess
from pathlib import Path
from typing import Any

from cli.checks import SYSTEM_PATH, output_of, own_lines, shell
from support import Box
from support.box import Argument, Result

OWN_ERROR = 125


def inside(box: Box, ref: str, script: str, *options: Argument, **keywords: Any) -> str:
    """The output of a script in an image, which has to succeed."""
    return shell(box, script, "--image", ref, "--no-workspace", *options, **keywords)


def cached(box: Box, ref: str, script: str, *options: Argument, **keywords: Any) -> str:
    """For a committed name too: even if it is missing, no registry is asked."""
    return inside(box, ref, script, "--pull", "never", *options, **keywords)


def image(box: Box, *arguments: Argument, **keywords: Any) -> str:
    """The output of `trapbox image ARGUMENTS`, which has to succeed."""
    return output_of(box.command("image", *arguments, **keywords)).strip()


def listed(box: Box) -> list[dict[str, Any]]:
    return json.loads(image(box, "ls", "--json"))["images"]


def refusal(result: Result) -> str:
    """What trapbox said as it gave up."""
    assert result.returncode == OWN_ERROR, f"status {result.returncode}\n{result.stdout}\n{result.stderr}"
    assert own_lines(result)
    return result.stderr


def refused_pull(box: Box, ref: str, **keywords: Any) -> str:
    """What trapbox said of a pull that must fail, and leave neither an image nor a draft."""
    before = in_cache(box, "trees"), in_cache(box, "names")
    said = refusal(box.command("image", "pull", ref, **keywords))
    assert (in_cache(box, "trees"), in_cache(box, "names")) == before
    assert drafts(box) == []
    return said


def in_cache(box: Box, kind: str) -> set[str]:
    return {f"sha256:{path.name}" for path in (box.state / "images" / kind).glob("*")}


def drafts(box: Box) -> list[Path]:
    return list((box.state / "runs").glob("*"))


def tool(*command: Argument) -> str:
    """The output of another project's program, which has to succeed."""
    done = subprocess.run(
        command,
        env={"PATH": SYSTEM_PATH},
        umask=0o022,
        capture_output=True,
        text=True,
        errors="surrogateescape",
        timeout=600,
        check=False,
    )
    return output_of(done)


def skopeo_copy(*arguments: Argument) -> None:
    """The tests' images are not signed."""
    tool("skopeo", "--insecure-policy", "copy", "--quiet", *arguments)
