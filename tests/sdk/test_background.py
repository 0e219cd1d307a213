"""Commands that belong to the sandbox: following them again, listing them, and killing what is left."""

import pytest

from cli.checks import output_of
from support.waiting import wait_until
from trapbox import Sandbox, TrapboxError

KEPT = 256 << 10


def numbers(first, last):
    return "".join(f"{number}\n" for number in range(first, last + 1))


def test_a_command_that_nobody_follows_goes_on_and_keeps_its_latest_output(detach):
    first = detach()
    command = first.commands.run("read _; seq 200000; echo oops >&2; exit 3", background=True, stdin=True)
    command.leave()
    with pytest.raises(TrapboxError, match="attach"):
        command.wait()
    with Sandbox.connect(first.id) as third:
        third.commands.attach(command.id).close_stdin()
        third.status()
    wait_until(lambda: not first.commands.list()[0].running)
    for _ in range(2):
        done = first.commands.attach(command.id).wait()
        assert (done.exit_code, done.truncated, done.stderr) == (3, True, "oops\n")
        assert len(done.stdout) >= KEPT - len("oops\n")
        assert numbers(1, 200000).endswith(done.stdout)


def test_each_follower_gets_all_from_when_it_joins(detach):
    first = detach()
    command = first.commands.run("echo 0; read _; seq 600000", background=True, stdin=True)
    followers = [Sandbox.connect(first.id).commands.attach(command.id) for _ in range(2)]
    followers[0].send_stdin("go\n")
    for each in (command, *followers):
        assert (each.wait().stdout == numbers(0, 600000), each.wait().truncated) == (True, False)


def test_only_the_latest_commands_can_be_attached_to(sandbox):
    ids = []
    for _ in range(66):
        command = sandbox.commands.run(["true"], background=True)
        command.wait()
        ids.append(command.id)
    assert [info.id for info in sandbox.commands.list()] == ids[2:]
    sandbox.commands.run("true")
    for unknown in (ids[0], ids[-1] + 1, ids[-1] + 2):
        with pytest.raises(TrapboxError, match="not one that runs in the background"):
            sandbox.commands.attach(unknown)
    with pytest.raises(TrapboxError, match="cannot start in"):
        sandbox.commands.run("true", background=True, cwd="/nowhere")


def test_killing_what_was_left_spares_running_commands_and_cells(sandbox):
    sandbox.run_code("import subprocess; child = subprocess.Popen(['sleep', '600'])")
    sandbox.commands.run("for i in 1 2; do setsid sleep 600 >/dev/null 2>&1 & done")
    running = sandbox.commands.run(["sleep", "600"], background=True)
    left, listed = sandbox.commands.list()
    assert (left.running, left.background, left.processes, left.arguments[0]) == (False, False, 2, "/bin/sh")
    assert (listed.id, listed.pid, listed.running, listed.background) == (running.id, running.pid, True, True)
    assert sandbox.commands.kill_leftovers() == 2
    assert (sandbox.commands.list(), sandbox.commands.kill(left.id)) == ([listed], 0)
    assert sandbox.commands.kill_leftovers(running=True) == 1
    assert running.wait().reason == "cancelled"
    assert sandbox.run_code("child.poll() is None").text == "True"
    with pytest.raises(TrapboxError, match="no command 99"):
        sandbox.commands.kill(99)


def test_the_command_line_has_the_same(box, detach):
    name = detach().id
    number = output_of(box.command("exec", name, "-d", "sh", "-c", "echo out; echo err >&2; exit 4")).strip()
    shown = box.command("attach", name, number)
    assert (shown.returncode, shown.stdout, shown.stderr) == (4, "out\n", "err\n")
    sleeper = output_of(box.command("exec", name, "--detach", "sh", "-c", "exec sleep 600 #\033")).strip()
    rows = [line.split(None, 4) for line in output_of(box.command("ps", name)).splitlines()[1:]]
    assert [(row[0], row[2], row[3]) for row in rows] == [
        (number, "ended", "0"),
        (sleeper, "background", "1"),
    ]
    assert "\033" not in rows[1][4]
    assert "killed 0 processes" in box.command("kill", name).stderr
    output_of(box.command("kill", name, sleeper))
    assert box.command("attach", name, sleeper).returncode == 137
    assert output_of(box.command("exec", name, "-u", "1001", "id", "-u")) == "1001\n"
    spun = box.command("exec", name, "--cpu-time", "50ms", "sh", "-c", "while :; do :; done")
    assert (spun.returncode, "--cpu-time 50ms" in spun.stderr) == (137, True)
    for bad in (
        ["attach", name, "x"],
        ["kill", name, "0"],
        ["ls", "--metadata", "x"],
        ["run", "--rm", "true"],
    ):
        assert box.command(*bad).returncode == 125
