import asyncio
import io
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sdk.helpers import is_running
from support.waiting import wait_until
from trapbox import AsyncSandbox


def test_a_result_has_the_output_status_and_usage(sandbox):
    done = sandbox.commands.run(r"printf 'a\377'; echo b >&2; exit 3")
    assert (done.stdout, done.stdout_bytes, done.stderr) == ("a\ufffd", b"a\xff", "b\n")
    assert (done.exit_code, done.reason, done.signal, done.ok) == (3, "exited", None, False)
    assert done.usage.output_bytes == 4
    killed = sandbox.commands.run("kill -TERM $$")
    assert (killed.exit_code, killed.reason, killed.signal) == (143, "signaled", 15)


def test_a_list_needs_no_quoting_and_takes_a_folder_and_variables(sandbox):
    script = 'echo "$0 $PWD $GREETING"'
    done = sandbox.commands.run(["sh", "-c", script, "a 'b' $c"], cwd="/tmp", env={"GREETING": "hi=there"})
    assert done.stdout == "a 'b' $c /tmp hi=there\n"
    missing = sandbox.commands.run(["no-such-program"])
    assert missing.exit_code == 127
    assert "no-such-program" in missing.message


@pytest.mark.parametrize(
    "arguments",
    [
        {"command": []},
        {"command": "a\0b"},
        {"command": "x" * (2 << 20)},
        {"command": "true", "timeout": 0},
        {"command": "true", "timeout": "5 parsecs"},
        {"command": "true", "env": {"A=B": "c"}},
        {"command": "true", "stdin": True},
        {"command": "true", "stdin": 5},
        {"command": "true", "max_output": "much"},
    ],
    ids=range(9),
)
def test_bad_arguments_raise_and_harm_nothing(sandbox, arguments):
    with pytest.raises((ValueError, TypeError)):
        sandbox.commands.run(**arguments)
    assert sandbox.commands.run("echo fine").stdout == "fine\n"


def test_stdin_of_each_kind_arrives_whole_while_output_flows(sandbox):
    large = os.urandom(3 << 20)
    for source, expected in [
        (None, b""),
        ("é", "é".encode()),
        (large, large),
        (io.BytesIO(large), large),
        (io.StringIO("text"), b"text"),
        (iter([b"a", "b"]), b"ab"),
    ]:
        assert sandbox.commands.run("cat", stdin=source).stdout_bytes == expected
    assert sandbox.commands.run("head -c 1", stdin=iter(lambda: b"y" * 9999, None)).stdout == "y"


def test_a_source_that_fails_does_not_look_like_the_end_of_input(sandbox):
    def source():
        yield b"half"
        raise OSError("the disk broke")

    with pytest.raises(OSError, match="the disk broke"):
        sandbox.commands.run("cat >/dev/null && touch /tmp/complete", stdin=source())
    assert not sandbox.files.exists("/tmp/complete")


def test_callbacks_get_whole_characters_while_the_command_runs_and_may_use_the_sandbox(sandbox):
    seen = []

    def on_stdout(text):
        seen.append(text)
        sandbox.files.write("/tmp/go", "")

    script = r"printf 'a\303'; until [ -e /tmp/go ]; do sleep 0.01; done; printf '\251'; echo e >&2"
    done = sandbox.commands.run(script, on_stdout=on_stdout, on_stderr=seen.append)
    assert sorted(seen) == ["a", "e\n", "é"]
    assert done.stdout == "aé"


def test_a_callback_that_raises_ends_the_command(sandbox):
    def refuse(text):
        raise KeyError(int(text))

    with pytest.raises(KeyError) as raised:
        sandbox.commands.run("echo $$; exec sleep 600", on_stdout=refuse)
    wait_until(lambda: not is_running(raised.value.args[0]))


def test_a_timeout_ends_only_that_commands_tree(start):
    sandbox = start(timeout=0.2)
    bystander = sandbox.commands.run("cat", background=True, stdin=True)
    done = sandbox.commands.run("setsid sleep 600 & sleep 600")
    assert (done.exit_code, done.reason) == (124, "timeout")
    wait_until(lambda: sandbox.commands.run("pgrep sleep", timeout="1m").exit_code == 1)
    bystander.send_stdin("still here")
    bystander.close_stdin()
    assert bystander.wait().stdout == "still here"


def test_output_is_limited_for_each_command_and_a_result_holds_ten_megabytes(start):
    sandbox = start(max_output=1000)
    for _ in range(3):
        assert sandbox.commands.run("head -c 900 /dev/zero").ok
    flood = sandbox.commands.run("head -c 5000000 /dev/zero")
    assert (flood.reason, len(flood.stdout)) == ("output", 1000)
    sizes = []
    done = sandbox.commands.run(
        "head -c 12000000 /dev/zero", max_output="unlimited", on_stdout=lambda text: sizes.append(len(text))
    )
    assert (done.ok, done.truncated, len(done.stdout), sum(sizes)) == (True, True, 10 << 20, 12000000)


def test_a_background_command_can_be_watched_signalled_and_killed(sandbox):
    process = sandbox.commands.run("trap 'exit 7' USR1; echo ready; sleep 600 & wait", background=True)
    wait_until(lambda: process.stdout == "ready\n")
    with pytest.raises(TimeoutError):
        process.wait(0.01)
    with pytest.raises(ValueError, match="stdin=True"):
        process.send_stdin("x")
    assert process.running and is_running(process.pid)
    process.send_signal(signal.SIGUSR1)
    assert process.wait().exit_code == 7
    other = sandbox.commands.run("sleep 600", background=True, stdin=True)
    other.kill()
    assert other.wait().reason == "cancelled"
    with pytest.raises(BrokenPipeError):
        other.send_stdin("x")


def test_the_result_says_when_later_output_is_dropped(sandbox):
    left, quiet = map(sandbox.commands.run, ["sleep 600 &", "exec >/dev/null 2>&1; sleep 600 &"])
    assert (left.ok, left.truncated, "dropped" in left.message) == (True, True, True)
    assert (quiet.truncated, quiet.message) == (False, "")


def test_a_stalled_reader_holds_up_only_its_own_command(sandbox):
    stalled, go = threading.Event(), threading.Event()
    process = sandbox.commands.run(
        "head -c 5000000 /dev/zero", background=True, on_stdout=lambda _: (stalled.set(), go.wait(60))
    )
    assert stalled.wait(60)
    assert sandbox.commands.run("echo other").stdout == "other\n"
    assert is_running(process.pid)
    go.set()
    assert len(process.wait().stdout) == 5000000


def test_denials_are_on_the_result_of_the_command_that_met_them(sandbox):
    denied = sandbox.commands.run("echo x >/usr/forbidden")
    assert ("change", "/usr/forbidden", "read-only") in [(d.event, d.target, d.why) for d in denied.denials]
    assert "/usr/forbidden" not in [denial.target for denial in sandbox.commands.run("true").denials]


def test_threads_share_a_sandbox(sandbox):
    with ThreadPoolExecutor(8) as threads:
        results = threads.map(lambda n: sandbox.commands.run("cat", stdin=str(n)).stdout, range(64))
        assert list(results) == [str(n) for n in range(64)]


def test_async_calls_run_side_by_side_past_the_protocols_count():
    async def main():
        async with AsyncSandbox() as box:
            await box.commands.run("mkfifo /tmp/meet")
            read, _ = await asyncio.gather(
                box.commands.run("cat /tmp/meet"), box.commands.run("echo met >/tmp/meet")
            )
            await asyncio.gather(*(box.files.write(f"/tmp/many/{n}", str(n)) for n in range(600)))
            return read.stdout, len(await box.files.list("/tmp/many"))

    assert asyncio.run(main()) == ("met\n", 600)


def test_async_sources_callbacks_and_cancellation():
    async def source():
        yield "one "
        yield b"two"

    async def main():
        async with AsyncSandbox() as box:
            lines = asyncio.Queue()
            assert (await box.commands.run("cat", stdin=source())).stdout == "one two"
            task = asyncio.ensure_future(box.commands.run("echo $$; exec sleep 600", on_stdout=lines.put))
            pid = int(await lines.get())
            task.cancel()
            await asyncio.to_thread(wait_until, lambda: not is_running(pid))
            process = await box.commands.run("cat", background=True, stdin=True)
            await process.send_stdin("back")
            await process.close_stdin()
            assert (await process.wait()).stdout == "back"

    asyncio.run(main())
