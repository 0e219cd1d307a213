"""trapbox doctor tells what the host offers and what will be used."""

import json
from collections.abc import Callable
from typing import Any

import pytest

from cli.checks import output_of
from support import Box, Host
from support.hosts import CONTAINER_USER

FEATURES = ["io_uring", "landlock", "openat2", "sync_wake"]


def diagnose(box: Box, **keywords: Any) -> Any:
    return json.loads(output_of(box.command("doctor", "--json", **keywords)))


def test_text_names_every_feature(box: Box) -> None:
    text = output_of(box.command("doctor")).lower()
    assert [feature for feature in FEATURES if feature not in text] == []


def test_json_describes_every_feature(any_box: Box) -> None:
    diagnosis = diagnose(any_box)
    assert diagnosis["ok"] is True
    assert sorted(diagnosis["features"]) == FEATURES
    for feature in diagnosis["features"].values():
        assert isinstance(feature["available"], bool)
        assert isinstance(feature["used"], bool)
        assert feature["available"] or not feature["used"]


@pytest.mark.parametrize("name", FEATURES)
def test_disabled_feature_is_as_available_as_before_but_unused(box: Box, name: str) -> None:
    before = diagnose(box, env={"TRAPBOX_DISABLE": None})["features"]
    after = diagnose(box, env={"TRAPBOX_DISABLE": name})["features"]
    assert (after[name]["available"], after[name]["used"]) == (before[name]["available"], False)
    others = [other for other in FEATURES if other != name]
    assert [after[other]["used"] for other in others] == [before[other]["used"] for other in others]


def test_container_has_no_io_uring(make_box: Callable[[Host], Box]) -> None:
    assert diagnose(make_box(CONTAINER_USER))["features"]["io_uring"]["available"] is False
