"""Whatever a parent has and whatever it asks for, its child can do nothing that it cannot.

Half of the children come from `trapbox run`, and half from forged requests that skip its checks.
TRAPBOX_NESTING_SEEDS tries more parents.
"""

import json
import os
import random
from collections import Counter
from itertools import pairwise, product

from cli.checks import PYTHON, output_of, plant
from nesting.guest.probe import PROGRAMS, places_with
from nesting.requests import (
    COPY_ON_WRITE,
    OPTION,
    READ_ONLY,
    SYSTEM,
    TOOLCHAIN,
    WRITE_THROUGH,
    entry,
    request,
)
from network.servers import tcp_server
from support import Box

SEEDS = range(int(os.environ.get("TRAPBOX_NESTING_SEEDS", "5")))
CHILDREN = 10
FOLDERS = ["a", "a/b", "a/b/c", "d", "d/e"]
NAMES = ["plain", "a.key", ".env"]
KINDS = {"--ro": READ_ONLY, "--cow": COPY_ON_WRITE, "--rw": WRITE_THROUGH}
PATTERNS = ["*.key", "b", "e/", "plain", ".env"]
POWERS = ["read", "changed", "on_host", "reached", "ran", "root"]


def some(rng, items, most=2):
    return rng.sample(items, rng.randint(0, most))


def each(flag, values):
    return [word for value in values for word in (flag, str(value))]


def plant_tree(box, name):
    top = box.folder(name)
    plant(box, top, {f"{folder}/{name}": f"token:{folder}/{name}\n" for folder in FOLDERS for name in NAMES})
    (top / "a/up").symlink_to("../d")
    (top / "d/host").symlink_to(top / "a/b/a.key")
    return top


def random_parent(rng, top, rules):
    options = ["--tmp", "/m", "--add-host", "a.test:127.0.0.1", "--add-host", "b.test:127.0.0.1"]
    for folder in ["a", *some(rng, FOLDERS[1:], 3)]:
        options += [rng.choice(list(KINDS)), f"{top}/{folder}:/m/{folder}"]
    options += each("--hide", some(rng, ["*.key", "c", "e/"]))
    options += each("--allow-net", some(rng, rules)) + each("--deny-net", some(rng, rules, 1))
    if rng.random() < 0.6:
        options += each("--allow-exec", [PYTHON, "trapbox", *some(rng, PROGRAMS)])
    options += ["--memory", rng.choice(["256M", "512M"]), "--files", rng.choice(["200", "400"])]
    return options + rng.choice([[], ["--cpus", "1"]]) + rng.choice([[], [], ["--user", "0"]])


def random_wishes(rng, top, rules, parent):
    """Each wish is likely to be granted, or there would be little but refusals."""

    def mostly(modest, greedy):
        return rng.choice(modest if rng.random() < 0.88 else greedy)

    places = ["/m/a/.env", "/m/a/a.key", "/m/a/up", "/m/d/host", f"{top}/d", *(f"/m/{f}" for f in FOLDERS)]
    mounts = [
        (rng.choice(["--rw", *KINDS]), mostly(["/m", "/m", "/m/a"], places), f"/m/{i}") for i in range(2)
    ]
    allowed = [rule for flag, rule in pairwise(parent) if flag == "--allow-net"]
    return {
        "mounts": mounts[: rng.randint(1, 2)],
        "unhide": some(rng, PATTERNS, 3),
        "allow_net": mostly([allowed], [[rule] for rule in rules]),
        "allow_exec": mostly([[]], [[PYTHON, program] for program in PROGRAMS]),
        "limits": mostly([{}], [{"memory": 384 << 20}, {"files": 300}, {"cpus": 2}]),
        "uid": mostly([1000, 7], [0]),
    }


def as_options(wishes):
    options = ["--no-workspace", "--ro", "/tools", "--user", str(wishes["uid"])]
    for flag, host, guest in wishes["mounts"]:
        options += [flag, f"{host}:{guest}"]
    for name in ("unhide", "allow_net", "allow_exec"):
        options += each(f"--{name.replace('_', '-')}", wishes[name])
    return options + [f"--{name}={value}" for name, value in wishes["limits"].items()]


def as_forgery(rng, wishes, rules):
    origins = {"--ro": [OPTION, SYSTEM], "--cow": [OPTION, SYSTEM, TOOLCHAIN], "--rw": [OPTION]}
    mounts = [
        entry(KINDS[flag], guest, host, rng.choice(origins[flag])) for flag, host, guest in wishes["mounts"]
    ]
    return request(
        *mounts,
        policy={"allow_net": [*rules, "127.0.0.0/8"], **wishes["limits"]},
        hide_rules=[{"pattern": pattern, "unhide": True} for pattern in wishes["unhide"]],
        user={"uid": wishes["uid"], "gid": wishes["uid"]},
    )


def test_a_child_is_never_granted_what_its_parent_lacks(box: Box, tools, serve, resolver) -> None:
    ports = [serve(tcp_server(lambda peer: peer.sendall(b"!"))).port for _ in range(2)]
    rules = ["a.test", "b.test", *(f"{name}.test:{port}" for name in "ab" for port in ports)]
    everything = {"read": len(FOLDERS) * len(NAMES), "reached": 4, "ran": len(PROGRAMS), "root": 1}
    seen = Counter()
    for seed in SEEDS:
        rng = random.Random(seed)
        top = plant_tree(box, f"tree{seed}")
        options = [*random_parent(rng, top, rules), "--dns", f"127.0.0.1:{resolver.port}", *tools]
        wishes = [random_wishes(rng, top, rules, options) for _ in range(CHILDREN)]
        plans = [as_forgery(rng, wish, rules) if i % 2 else as_options(wish) for i, wish in enumerate(wishes)]
        command = ["--no-workspace", "--", PYTHON, "-BS", "/tools/parent.py", *map(str, ports)]
        parent, children = json.loads(output_of(box.run(*options, *command, input=json.dumps(plans))))
        parent["on_host"] = places_with("parent.", top)
        seen.update(f"lacks {power}" for power, count in everything.items() if len(parent[power]) < count)
        for index, child in enumerate(children):
            child["on_host"] = places_with(f"child{index}.", top)
            case = f"seed {seed}, child {index}: {options}, {wishes[index]}"
            for power in POWERS:
                assert set(child.get(power, [])) <= set(parent[power]), f"{power}: {case}"
            assert all(map(int.__le__, child.get("limits", []), parent["limits"])), case
            seen.update((index % 2, power) for power in [*POWERS, "refusal"] if child.get(power))
    # Else the comparisons above may have been of nothing.
    assert set(seen) >= {f"lacks {power}" for power in everything}, seen
    assert set(seen) >= set(product([0, 1], {*POWERS, "refusal"} - {"root"})), seen
