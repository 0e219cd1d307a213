"""A Go program under --seed and --clock. It needs Go, so it is run by `./dev test repeating`."""

from pathlib import Path

from cli.checks import output_of, path_with
from cli.test_repeating import check_repeats
from support import Box


def test_go_repeats(box: Box) -> None:
    (box.work / "dice.go").write_text((Path(__file__).parent / "programs/dice.go").read_text())
    environment = {**path_with("go"), "CGO_ENABLED": "0", "GOTOOLCHAIN": "local", "GOPROXY": "off"}
    output_of(box.native("go", "build", "dice.go", env=environment, timeout=300))
    check_repeats(box, "./dice", times=20)
