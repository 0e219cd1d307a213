"""What a kept sandbox's stored policy comes to when a later run names a policy file."""

import json
import socket
from pathlib import Path
from typing import Any

import pytest

from cli.checks import PYTHON, output_of, own_lines, plant, shell
from control.client import open_server
from support import Box

GONE = "no longer in force: "
STAYS = "kept as restrictions from an earlier run: "


def policy_file(box: Box, policy: dict[str, Any]) -> Path:
    return plant(box, box.home, {"p.json": json.dumps({"workdir": "/", **policy})}) / "p.json"


def shown(box: Box, *options: Any) -> Any:
    return json.loads(output_of(box.command("policy", "show", "--json", *options)))


def test_port_that_is_deleted_from_the_file_is_closed(box: Box) -> None:
    def reaches(server: socket.socket, *options: Any) -> bool:
        code = f"import socket; print(socket.socket().connect_ex({server.getsockname()}))"
        return output_of(box.run("--keep", "k", *options, "--", PYTHON, "-ISc", code)) == "0\n"

    def allowing(server: socket.socket) -> Path:
        return policy_file(box, {"allow-net": f"localhost:{server.getsockname()[1]}"})

    with socket.create_server(("127.0.0.1", 0)) as old, socket.create_server(("127.0.0.1", 0)) as new:
        assert reaches(old, "--policy", allowing(old)) and reaches(old)
        assert not reaches(old, "--policy", allowing(new))
        assert reaches(new) and not reaches(old)


@pytest.mark.parametrize(
    ("grants", "restrictions"),
    [
        ({"allow-net": "localhost:1", "env": "KEY", "unhide": ".env", "user": 0, "ask": "true"}, {}),
        ({"level": "light", "memory": "unlimited"}, {"hide": "x", "deny-net": "localhost:2"}),
        ({"rw": "data", "ro": "data/in"}, {"allow-exec": ["sh", "true"], "timeout": "1h"}),
        ({"cow": "data"}, {"level": "strict", "kill-on": "x"}),
        ({}, {"ro": "../work/ro", "tmp": "WORK/tmp"}),
    ],
    ids=["grants", "level", "mounts", "strict", "covering-mounts"],
)
def test_grants_go_and_restrictions_stay(box: Box, grants: Any, restrictions: Any) -> None:
    plant(box, box.home, {"data/in/file": ""})
    plant(box, box.work, {"ro/file": "", "tmp/file": ""})
    restrictions = json.loads(json.dumps(restrictions).replace("WORK", str(box.work)))
    common = {"allow-net": "localhost:3"}
    expected = shown(box, "--policy", policy_file(box, common | restrictions), "--workspace", box.work)
    shell(box, ":", "--keep", "k", "--policy", policy_file(box, common | grants | restrictions))
    result = box.run("--keep", "k", "--policy", policy_file(box, common), "--", "true")
    output_of(result)
    gone, _, stays = own_lines(result).partition(STAYS)
    assert all(f"{key} " in gone.partition(GONE)[2] for key in grants)
    assert all(f"{key} " in stays for key in restrictions)
    assert shown(box, "--keep", "k") == expected | {"keep": "k"}


def test_unchanged_file_says_nothing_and_flags_alone_add(box: Box) -> None:
    options = ["--keep", "k", "--policy", policy_file(box, {"allow-exec": ["true", "id"], "env": "A=1"})]
    assert [box.run(*options, "true").stderr for _ in range(2)] == ["", ""]
    assert shown(box, "--keep", "k", "--allow-exec", "sh")["allow-exec"] == ["true", "id", "sh"]
    policy_file(box, {"allow-exec": "true"})
    assert shown(box, *options)["allow-exec"] == ["true"]
    assert shown(box, "--keep", "k")["allow-exec"] == ["true", "id"]
    assert "allow-exec" not in shown(box, "--keep", "new")


def test_forks_and_long_lived_sandboxes_lose_grants_too(box: Box) -> None:
    shell(box, ":", "--keep", "k", "-e", "KEY")
    output_of(box.command("snapshot", "k", "tag"))
    file = policy_file(box, {})
    assert shown(box, "--from", "k:tag")["env"] == ["KEY"]
    assert shell(box, "echo $KEY", "--from", "k:tag", env={"KEY": "canary"}) == "canary\n"
    assert shell(box, "echo $KEY", "--from", "k:tag", "--policy", file, env={"KEY": "canary"}) == "\n"
    client = open_server(box, env={"KEY": "canary"}).hello({"from": "k:tag"}, policy_file=bytes(file))
    assert client.output("echo $KEY") == "\n"
    started = box.command("start", "k", "--policy", file)
    output_of(box.command("stop", "k"))
    assert f"{GONE}env KEY" in started.stderr


def test_child_loses_grants_too(box: Box) -> None:
    plant(box, box.work, {"p.yaml": "workdir: /\n", "data/file": ""})
    script = """
        trapbox run --keep k --ro data:/data -- ls /data
        trapbox run --keep k --policy p.yaml -- test -e /data || echo gone
    """
    assert shell(box, script) == "file\ngone\n"
