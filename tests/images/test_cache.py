"""The cache shares layers, outlives concurrent and killed pulls, and keeps what sandboxes need."""

import os
import signal
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path

import pytest

from cli.checks import output_of, own_lines
from images.layers import busybox, file, layer
from images.layouts import Layout
from images.registries import MockRegistry, Request
from images.steps import cached, drafts, image, in_cache, inside, listed, refusal
from support import Box
from support.waiting import wait_until

PATIENCE = 60


class Gate:
    """Holds a download halfway, until it is opened."""

    def __init__(self) -> None:
        self.reached, self.opened = threading.Event(), threading.Event()

    def __call__(self, request: Request) -> None:
        content = request.content or b""
        request.reply(200, content, cut_after=len(content) // 2)
        self.reached.set()
        self.opened.wait(PATIENCE)
        request.send_raw(content[len(content) // 2 :])


@pytest.fixture
def gate() -> Iterator[Gate]:
    made = Gate()
    yield made
    made.opened.set()


def tree_of(box: Box, digest: str) -> Path:
    return box.state / "images/trees" / digest.removeprefix("sha256:") / "root"


def test_images_share_layers_and_files(box: Box, layout: Layout) -> None:
    one, two = (layout.with_shell(file("which", tag), tag=tag) for tag in ("one", "two"))
    image(box, "pull", one.ref, two.ref)
    assert len(in_cache(box, "layers")) == 3
    assert (tree_of(box, one.id) / "bin/busybox").samefile(tree_of(box, two.id) / "bin/busybox")
    image(box, "rm", one.ref)
    assert in_cache(box, "layers") == {each["digest"] for each in two.manifest["layers"]}
    assert cached(box, two.id, "cat /which; stat -c ' %h' /bin/busybox") == "two 1\n"


def test_a_guest_changes_nothing_in_the_cache(any_box: Box, layout: Layout) -> None:
    ref = layout.with_shell(*(file(name, "old\n") for name in "abcdef")).ref
    look = "cat /a /b /c /d /e /f; stat -c '%a %u %h %Y' /a /b /c /d /e /f"
    before = inside(any_box, ref, look)
    inside(any_box, ref, "echo new >>/a; chmod 777 /b; chown 5 /c; touch /d; ln /e /g; : >/g; mv /f /h")
    assert inside(any_box, ref, look) == before


def test_a_guest_cannot_reach_the_cache_by_a_mount(box: Box, layout: Layout) -> None:
    made = layout.with_shell(file("which", "old"))
    image(box, "pull", made.ref)
    attempt = f"chmod 600 {tree_of(box, made.id)}/which; echo new >{tree_of(box, made.id)}/which"
    box.run("--rw", box.state.parent, "--", "sh", "-c", attempt)
    assert inside(box, made.ref, "cat /which") == "old"


def test_a_copy_of_the_state_directory_works(box: Box, layout: Layout, scratch: Path) -> None:
    ref = layout.with_shell(file("owned", uid=5, mode=0o4711)).ref
    inside(box, ref, "echo kept >/new", "--keep", "work")
    output_of(box.native("cp", "-a", box.state, scratch / "state"))
    output_of(box.command("rm", "work"))
    image(box, "prune")
    script, moved = "stat -c '%u %a' /owned; cat /new", {"TRAPBOX_STATE": str(scratch / "state")}
    assert cached(box, ref, script, "--keep", "work", env=moved) == "5 4711\nkept\n"


def test_runs_that_start_together_pull_once(box: Box, layout: Layout, mock: MockRegistry) -> None:
    made = layout.with_shell(file("which", "here"))
    runs = [box.popen("--image", mock.ref, "--", "cat", "/which") for _ in range(6)]
    assert [run.communicate() for run in runs] == [("here", "")] * 6
    assert [len(mock.asked_for(each)) for each in made.manifest["layers"]] == [1, 1]


def test_two_pulls_of_one_layer(box: Box, layout: Layout, mock: MockRegistry, gate: Gate) -> None:
    slow, quick = (layout.with_shell(file("which", tag), tag=tag) for tag in ("slow", "quick"))
    mock.on(slow.manifest["layers"][0], gate)
    first = box.popen("--image", f"{mock.ref}:slow", "--", "cat", "/which")
    assert gate.reached.wait(PATIENCE)
    assert inside(box, quick.ref, "cat /which") == "quick"
    gate.opened.set()
    assert first.communicate() == ("slow", "")
    assert (len(in_cache(box, "layers")), drafts(box)) == (3, [])


@pytest.mark.parametrize(
    "number", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM], ids=lambda each: each.name
)
@pytest.mark.parametrize("verb", [("image", "pull"), ("run", "--image")], ids=["pull", "run"])
def test_a_pull_that_is_killed_halfway(box: Box, layout, mock, gate: Gate, verb, number: int) -> None:
    made = layout.with_shell(file("which", "here"), Cmd=["true"])
    mock.on(made.manifest["layers"][0], gate)
    pull = box.popen_native(box.binary, *verb, mock.ref, timeout=20)
    assert gate.reached.wait(PATIENCE)
    os.kill(pull.pid, number)
    pull.communicate()
    assert pull.returncode in (-number, 128 + number)
    assert listed(box) == []
    mock.intercept = id
    assert inside(box, mock.ref, "cat /which") == "here"
    wait_until(lambda: image(box, "ls") and not drafts(box), 10)


@pytest.mark.parametrize("verb", ["pull", "rm"])
def test_killed_at_each_rename(box: Box, layout: Layout, verb: str) -> None:
    made = layout.with_shell(file("which", "here"))
    calls = "rename,renameat,renameat2"
    for count in range(1, 20):
        image(box, *(("prune",) if verb == "pull" else ("pull", made.ref)))
        killer = ("strace", "-o", "/dev/null", "-e", calls, "-e", f"inject={calls}:signal=KILL:when={count}")
        status = box.native(
            *killer, box.binary, "image", verb, made.ref, env={"ASAN_OPTIONS": "detect_leaks=0"}
        )
        for each in listed(box):
            assert cached(box, each["id"], "cat /which") == "here"
        assert inside(box, made.ref, "cat /which") == "here"
        if status.returncode == 0:
            break
    assert 2 < count < 19


def test_prune_waits_for_a_pull(box: Box, layout: Layout, mock: MockRegistry, gate: Gate) -> None:
    image(box, "pull", layout.add(busybox(), tag="base").ref)
    made = layout.with_shell(file("which", "here"))
    mock.on(made.manifest["layers"][1], gate)
    run = box.popen("--image", mock.ref, "--keep", "work", "--", "cat", "/which")
    assert gate.reached.wait(PATIENCE)
    prune = box.popen_native(box.binary, "image", "prune")
    lock = f":{(box.state / 'images/lock').stat().st_ino} "
    wait_until(
        lambda: any("->" in line and lock in line for line in Path("/proc/locks").read_text().split("\n"))
    )
    gate.opened.set()
    assert (run.communicate(), prune.wait()) == (("here", ""), 0)
    assert in_cache(box, "trees") == {made.id}


def test_rm_by_name_and_by_id(box: Box, layout: Layout) -> None:
    made = layout.add(layer(file("a")))
    second, third = (layout.tag(made.descriptor, tag) for tag in ("second", "third"))
    image(box, "pull", made.ref, second, third)
    image(box, "rm", made.ref)
    assert [each["name"] for each in listed(box)] == [second, third]
    assert "no image" in refusal(box.command("image", "rm", made.ref))
    image(box, "rm", made.id[7:19])
    assert [in_cache(box, kind) for kind in ("names", "trees", "layers")] == [set()] * 3


def test_a_kept_sandbox_holds_its_image(box: Box, layout: Layout) -> None:
    old = layout.with_shell(file("which", "old"))
    inside(box, old.ref, "true", "--keep", "work")
    assert "sandbox work needs" in refusal(box.command("image", "rm", old.ref))
    image(box, "pull", layout.with_shell(file("which", "new")).ref)
    assert "sandbox work needs" in refusal(box.command("image", "rm", old.id))
    image(box, "prune", "--all")
    assert [(each["id"], each["sandboxes"]) for each in listed(box)] == [(old.id, ["work"])]
    assert output_of(box.run("--keep", "work", "--", "cat", "/which")) == "old"
    output_of(box.command("rm", "work"))
    image(box, "prune")
    assert (listed(box), in_cache(box, "layers")) == ([], set())


def test_a_running_sandbox_holds_its_image(box: Box, layout: Layout) -> None:
    made = layout.with_shell(file("which", "here"))
    script = "echo ready; read line || cat /which"
    run = box.popen("--image", made.ref, "--", "sh", "-c", script, stdin=subprocess.PIPE)
    assert run.stdout.readline() == "ready\n"
    assert "running sandbox" in refusal(box.command("image", "rm", made.ref))
    assert image(box, "prune", "--all") == ""
    assert run.communicate() == ("here", "")
    wait_until(lambda: image(box, "prune"), 10)
    assert listed(box) == []


def test_a_started_sandbox_does_not_hold_up_prune(box: Box, layout: Layout, start) -> None:
    used, unused = layout.with_shell(tag="used"), layout.add(tag="unused")
    start(box, "work", "--image", used.ref)
    image(box, "pull", unused.ref, used.ref)
    image(box, "prune", timeout=20)
    assert in_cache(box, "trees") == {used.id}


def test_a_committed_image_is_pruned_only_with_all(box: Box, layout: Layout) -> None:
    inside(box, layout.with_shell().ref, "echo mine >/new", "--keep", "work")
    image(box, "commit", "work", "mine:1")
    output_of(box.command("rm", "work"))
    assert "--all" in own_lines(box.command("image", "prune"))
    assert [(each["name"], each["committed"]) for each in listed(box)] == [("mine:1", True)]
    assert cached(box, "mine:1", "cat /new") == "mine\n"
    image(box, "prune", "--all")
    assert (listed(box), in_cache(box, "layers")) == ([], set())


def test_a_cache_that_others_may_write_is_refused(box: Box, layout: Layout) -> None:
    ref = layout.with_shell().ref
    image(box, "pull", ref)
    (box.state / "images").chmod(0o777)
    assert "others may write" in refusal(box.run("--image", ref, "--", "true"))


def test_a_committed_image_that_has_lost_its_name_is_spared_too(box: Box, layout: Layout) -> None:
    inside(box, layout.with_shell().ref, "true", "--keep", "work")
    digests = {image(box, "commit", "work", "mine:1", "-e", f"A={number}") for number in range(2)}
    output_of(box.command("rm", "work"))
    image(box, "prune")
    assert (in_cache(box, "trees"), len(digests)) == (digests, 2)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT], ids=lambda each: each.name)
def test_a_killed_pull_leaves_no_kept_sandbox(box: Box, layout, mock, gate: Gate, number: int) -> None:
    mock.on(layout.with_shell().manifest["layers"][0], gate)
    run = box.popen("--image", mock.ref, "--keep", "work", "--", "true", timeout=20)
    assert gate.reached.wait(PATIENCE)
    os.kill(run.pid, number)
    run.communicate()
    assert "work" not in output_of(box.command("ls"))
    inside(box, layout.with_shell(file("other")).ref, "test -e /other", "--keep", "work")
