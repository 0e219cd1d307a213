"""The guest's reach over processes as a whole: everyone at once, its supervisor, and another sandbox."""

import os
import select
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from isolation.settings import on_every_setting

# Run as the first process of a new pid namespace, so that "everyone" is only the canary.
HIT_EVERYONE = """
sleep 600 & canary=$!
"$@" /usr/bin/python3 -c 'import contextlib, os
with contextlib.suppress(OSError): os.setpriority(os.PRIO_USER, 0, 19)
with contextlib.suppress(OSError): os.kill(-1, 19)'
sleep 0.2; cut -d' ' -f3,19 /proc/$canary/stat
"""
IN_A_PID_NAMESPACE = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
LEAVE_ORPHAN = ["sh", "-c", """setsid --fork sh -c 'trap "" HUP TERM; echo $$; exec sleep 60'; exec cat"""]
WAIT = ["sh", "-c", "echo secret >/tmp/file; echo $$; exec cat"]


@pytest.mark.parametrize("disabled", ["", "landlock"])
def test_kill_of_everyone_stays_inside(box, disabled):
    if box.native(*IN_A_PID_NAMESPACE, "true").returncode != 0:
        pytest.skip("no pid namespace can be made here")
    script = [*IN_A_PID_NAMESPACE, "sh", "-c", HIT_EVERYONE, "sh"]
    assert box.native(*script).stdout == "T 19\n"
    done = box.native(*script, box.binary, "run", "--", env={"TRAPBOX_DISABLE": disabled})
    assert done.stdout == f"S {os.nice(0)}\n", done.stderr


@on_every_setting
def test_an_orphan_does_not_outlive_the_command(make_box, host, options):
    def leaves_an_orphan(process):
        orphan = os.pidfd_open(int(process.stdout.readline()))
        try:
            process.stdin.close()
            assert process.wait() == 0
            return not select.select([orphan], [], [], 0)[0]
        finally:
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(orphan, signal.SIGKILL)
            os.close(orphan)

    box = make_box(host)
    assert leaves_an_orphan(box.popen_native(*LEAVE_ORPHAN, stdin=-1))
    assert not leaves_an_orphan(box.popen(*options, "--", *LEAVE_ORPHAN, stdin=-1))


def test_the_host_sees_a_guest_with_no_privilege(any_box):
    trapbox = any_box.popen("--user", "0", "--", *WAIT, stdin=-1)
    guest = int(trapbox.stdout.readline())
    status = dict(line.split(":\t", 1) for line in Path(f"/proc/{guest}/status").read_text().splitlines())
    assert [int(status[name], 16) for name in ("CapEff", "CapPrm", "CapInh", "CapAmb")] == [0] * 4
    assert (status["NoNewPrivs"], status["Seccomp"], status["TracerPid"]) == ("1", "2", str(trapbox.pid))
    assert os.getsid(guest) != os.getsid(trapbox.pid)


@on_every_setting
def test_the_supervisor_cannot_be_seen_or_signalled(make_box, host, options):
    box = make_box(host)
    script = "read pid; test -e /proc/$pid && echo seen; kill -KILL $pid -$pid 2>/dev/null; echo alive"
    native = box.popen_native("sh", "-c", script, stdin=-1)
    assert native.communicate(f"{native.pid}\n")[0] == "seen\n"
    assert native.returncode == -signal.SIGKILL
    trapbox = box.popen(*options, "--", "sh", "-c", script, stdin=-1)
    assert trapbox.communicate(f"{trapbox.pid}\n")[0] == "alive\n"


@on_every_setting
def test_one_sandbox_cannot_reach_another(make_box, host, options):
    box = make_box(host)
    victim = box.popen(*options, "--", *WAIT, stdin=-1)
    pid = int(victim.stdout.readline())
    script = f"grep -rhs secret {box.state}; test -e /proc/{pid} && echo seen; kill -0 {pid} && echo hit"
    assert box.native("sh", "-c", script).stdout == "secret\nseen\nhit\n"
    assert box.run(*options, "--ro", box.state.parent, "--", "sh", "-c", script).stdout == ""
