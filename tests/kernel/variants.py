"""A pytest plugin that picks the variants of each test that an emulated machine has time for."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator

import pytest

# The parameters that only say how a test is run, if it has a host among them.
SETTINGS = ("host", "place", "mode", "options", "inner")
# The container's filter and the fast path are the same on any kernel, and this one lacks sync wake-up anyway.
LEFT_OUT = re.compile(r"container|all-trapped|proxied-virtual-root|(?<!-user)-features-off\]")
# Between them, these reach the host's kernel in each way: overlay and write-through, direct and proxied.
SETTINGS_OF_FILE_CASE = {("cow", "direct"), ("rw", "proxied")}


def tells_something(item: pytest.Item) -> bool:
    """About an older kernel."""
    if LEFT_OUT.search(item.name):
        return False
    if not item.name.startswith("test_same_as_linux["):
        return True
    given = item.callspec.params
    is_file_case = item.module.KIND_OF_CASE[given["case"]] == "FILE_CASE"
    wanted = SETTINGS_OF_FILE_CASE if is_file_case else {("tmp", "direct")}
    return given["host"].name == "plain" and (given["place"], given["mode"]) in wanted


def split_parameters(item: pytest.Item) -> tuple[str, str]:
    """What the test is of, and the settings that it runs with."""
    given = getattr(getattr(item, "callspec", None), "params", {})
    names = SETTINGS if "host" in given else ("any_box",)
    subject = [value for name, value in given.items() if name not in names]
    return f"{function_of(item)}{subject}", repr([given.get(name) for name in names])


def function_of(item: pytest.Item) -> str:
    return item.nodeid.partition("[")[0]


def spread(items: list[pytest.Item]) -> list[pytest.Item]:
    """One variant of each test. Tests that have the same variants take them in turn."""
    variants = defaultdict(list)
    for item in items:
        subject, settings = split_parameters(item)
        variants[subject].append((settings, item))
    turns: dict[tuple[str, ...], Iterator[int]] = defaultdict(itertools.count)
    return [
        choices[next(turns[tuple(settings for settings, _ in choices)]) % len(choices)][1]
        for choices in variants.values()
    ]


CHOICES: dict[str, Callable[[list[pytest.Item]], list[pytest.Item]]] = {
    "all": list,
    "older-kernel": lambda items: list(filter(tells_something, items)),
    "spread": spread,
}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--variants", choices=CHOICES, default="all", help="which variants of each test to run")
    parser.addoption("--only-compile", action="store_true", help="only the first test of each function")


@pytest.hookimpl(hookwrapper=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> Iterator[None]:
    # Before -k has its turn, so that it picks the variant that a whole run has.
    kept = CHOICES[config.getoption("variants")](items)
    config.hook.pytest_deselected(items=list(set(items) - set(kept)))
    items[:] = kept
    yield
    if config.getoption("only_compile"):
        items[:] = {function_of(item): item for item in reversed(items)}.values()


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    """At once, since the end of the run may be half an hour away."""
    if report.failed:
        print(f"\nFAILED {report.nodeid}\n{report.longreprtext}", flush=True)
