"""Images in learn, and in policy check and policy show, neither of which pulls."""

import json

import pytest
import yaml

from cli.checks import output_of
from cli.test_policy_ceiling import check
from images.layers import file
from images.layouts import Layout, digest_of
from images.registries import MockRegistry
from support import Box

ONE, TWO = digest_of(b"1"), digest_of(b"2")


@pytest.mark.parametrize(
    ("policy", "ceiling", "is_within"),
    [
        ({"image": "APP"}, {"image": "APP:latest"}, True),
        ({"image": "APP", "pull": "always", "entrypoint": "sh"}, {"image": "APP"}, True),
        ({"image": f"APP:1@{ONE}"}, {"image": "APP:1"}, True),
        ({"image": "APP", "user": "1001"}, {"image": "APP"}, True),
        ({"image": "APP"}, {}, False),
        ({"image": "APP:2"}, {"image": "APP:1"}, False),
        ({"image": "APP:1"}, {"image": f"APP:1@{ONE}"}, False),
        ({"image": f"APP@{TWO}"}, {"image": f"APP@{ONE}"}, False),
        ({"image": "APP"}, {"image": "APP", "user": "1001"}, False),
        ({"image": "APP", "user": "ann"}, {"image": "APP", "user": "1001"}, False),
        ({}, {"image": "APP"}, False),
    ],
)
def test_within(box: Box, mock: MockRegistry, policy: dict, ceiling: dict, is_within: bool) -> None:
    result = check(box, *(json.dumps(each).replace("APP", mock.ref) for each in (policy, ceiling)))
    assert (result.returncode, mock.connections) == (0 if is_within else 1, 0), result.stdout + result.stderr


def test_show(box: Box, mock: MockRegistry) -> None:
    settings = {"image": mock.ref, "user": "ann:staff", "entrypoint": "", "pull": "always"}
    flags = [word for name, value in settings.items() for word in (f"--{name}", value)]
    shown = json.loads(output_of(box.command("policy", "show", "--json", *flags)))
    assert ({name: shown.get(name) for name in settings}, mock.connections) == (settings, 0)


def test_learn_adds_no_mount_for_an_images_files(box: Box, layout: Layout) -> None:
    ref = layout.with_shell(file("opt/data", "own\n")).ref
    job = ("--", "sh", "-ec", "cat /opt/data; touch /opt/new")
    assert output_of(box.command("learn", "-o", "policy.yaml", "--image", ref, *job)) == "own\n"
    learned = yaml.safe_load((box.work / "policy.yaml").read_text())
    assert not {"ro", "rw", "cow", "tmp"} & learned.keys()
    assert output_of(box.run("--policy", "policy.yaml", *job)) == "own\n"
