"""Runs scenarios.yaml, whose top explains it, through the Python package."""

import errno
import re
from collections.abc import Iterator, Mapping
from functools import reduce
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest
import yaml

from sdk.conftest import private_surroundings  # noqa: F401
from trapbox import Sandbox

SCENARIOS = yaml.safe_load(Path(__file__).with_name("scenarios.yaml").read_text())


@pytest.fixture
def names() -> Iterator[dict[str, Any]]:
    known = {
        "Sandbox": SimpleNamespace(create=Sandbox, connect=Sandbox.connect, list=Sandbox.list),
        "host": SimpleNamespace(read=lambda path: Path(path).read_text(), next=lambda each: next(iter(each))),
    }
    yield known
    for value in known.values():
        if isinstance(value, Sandbox):
            value.close()
    for left in Sandbox.list():
        Sandbox.connect(left.id).kill()


def field(value: Any, name: str) -> Any:
    return value[name] if isinstance(value, Mapping) else getattr(value, name)


def look_up(names: dict[str, Any], path: str) -> Any:
    return reduce(field, path.split("."), names)


def filled(names: dict[str, Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: filled(names, each) for key, each in value.items()}
    if isinstance(value, list):
        return [filled(names, each) for each in value]
    return look_up(names, value[1:]) if isinstance(value, str) and value.startswith("$") else value


def check(actual: Any, wanted: Any) -> None:
    if isinstance(wanted, dict) and "matches" in wanted:
        assert re.search(wanted["matches"], actual.decode("latin-1") if isinstance(actual, bytes) else actual)
    elif isinstance(wanted, dict):
        for name, each in wanted.items():
            check(field(actual, name), each)
    elif isinstance(wanted, list):
        assert len(actual) == len(wanted), actual
        for pair in zip(actual, wanted, strict=True):
            check(*pair)
    else:
        assert actual == wanted


def take(names: dict[str, Any], step: dict[str, Any]) -> Any:
    if "get" in step:
        return look_up(names, step["get"])
    return look_up(names, step["call"])(*step.get("args", []), **step.get("with", {}))


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda each: each["name"])
def test_scenario(names: dict[str, Any], scenario: dict[str, Any]) -> None:
    for path, text in scenario.get("host", {}).items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text)
    names["box"] = Sandbox(**scenario.get("sandbox", {}))
    for written in scenario["steps"]:
        print(written)
        step = filled(names, written)
        if "fails" in step:
            with pytest.raises(Exception) as caught:
                take(names, step)
            assert step["fails"] in (caught.typename, errno.errorcode.get(getattr(caught.value, "errno", 0)))
            continue
        result = names[step.get("as", "_")] = take(names, step)
        if "gives" in step:
            check(result, step["gives"])
