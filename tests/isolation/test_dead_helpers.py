"""What needed the broker or the dialer fails once that is dead, and the sandbox still ends."""

import socket
from contextlib import suppress

import psutil
import pytest

from support.waiting import wait_until


def kill_helper(trapbox, name):
    family = psutil.Process(trapbox.pid).children(recursive=True)
    (helper,) = (each for each in family if each.name() == name)
    helper.kill()
    with suppress(psutil.NoSuchProcess):
        wait_until(lambda: helper.status() == psutil.STATUS_ZOMBIE)


def test_without_the_broker_a_write_through_mount_cannot_be_changed(any_box):
    script = """
        touch before && echo made
        read go
        touch after; rm before; chmod 777 before; echo text >>before
        echo private >/tmp/own; cat /tmp/own"""
    trapbox = any_box.popen("--rw", any_box.work, "--", "sh", "-c", script, stdin=-1)
    assert trapbox.stdout.readline() == "made\n"
    before = (any_box.work / "before").stat()
    kill_helper(trapbox, "trapbox-broker")
    output, errors = trapbox.communicate("\n")
    assert output == "private\n"
    assert errors.count("the broker process has gone") == 1
    assert errors.count("Input/output error") >= 4
    assert [each.name for each in any_box.work.iterdir()] == ["before"]
    assert (any_box.work / "before").stat().st_ctime_ns == before.st_ctime_ns


def test_without_the_dialer_nothing_gets_out(box):
    script = """if True:
        import socket, sys
        for _ in range(2):
            try:
                socket.create_connection(("127.0.0.1", int(sys.argv[1]))).close()
                print("connected", flush=True)
            except OSError:
                print("failed", flush=True)
            sys.stdin.readline()"""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        trapbox = box.popen(
            "--allow-net", f"localhost:{port}", "--", "python3", "-c", script, str(port), stdin=-1
        )
        assert trapbox.stdout.readline() == "connected\n"
        server.accept()[0].close()
        kill_helper(trapbox, "trapbox-dialer")
        assert trapbox.communicate("\n\n")[0] == "failed\n"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
