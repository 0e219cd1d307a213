"""A pytest plugin that leaves out the variants of each test that tell nothing about an older kernel."""

import re

import pytest

# The container's filter and the fast path are the same on any kernel, and this one lacks sync wake-up anyway.
LEFT_OUT = re.compile(r"container|all-trapped|proxied-virtual-root|(?<!-user)-features-off\]")
# Between them, these reach the host's kernel in each way: overlay and write-through, direct and proxied.
SETTINGS_OF_FILE_CASE = {("cow", "direct"), ("rw", "proxied")}


def tells_something(item: pytest.Item) -> bool:
    if LEFT_OUT.search(item.name):
        return False
    if not item.name.startswith("test_same_as_linux["):
        return True
    given = item.callspec.params
    is_file_case = item.module.KIND_OF_CASE[given["case"]] == "FILE_CASE"
    wanted = SETTINGS_OF_FILE_CASE if is_file_case else {("tmp", "direct")}
    return given["host"].name == "plain" and (given["place"], given["mode"]) in wanted


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--one-of-each", action="store_true", help="only the first variant of each test")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    kept = [item for item in items if tells_something(item)]
    if config.getoption("one_of_each"):
        kept = list({item.nodeid.partition("[")[0]: item for item in reversed(kept)}.values())
    config.hook.pytest_deselected(items=list(set(items) - set(kept)))
    items[:] = kept
