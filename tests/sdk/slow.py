"""The SDK at scale, over ssh and on Dask. Run by ./dev test sdk."""

import json
import os
import signal
import socket
import subprocess
import time
import tracemalloc
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest
from distributed import Client, LocalCluster, as_completed

import trapbox.dask
from images.layers import file
from images.layouts import Layout
from network.guests import descriptor_count
from sdk.helpers import CHECKOUT, PYTHON, is_running, process_tree, sdk_environment, status_kilobytes
from support.waiting import wait_until
from trapbox import StartError

GIGABYTE = 1 << 30
STREAMER = """
import hashlib, json, random, sys, time
from trapbox import Sandbox

def peak(pid):
    return int(open(f"/proc/{pid}/status").read().partition("VmHWM:")[2].split()[0]) / 1024

def chunks(digest):
    block = random.Random(1).randbytes((1 << 20) - 4)
    for number in range(1024):
        digest.update(chunk := number.to_bytes(4, "big") + block)
        yield chunk

sent, received, printed, clock = hashlib.sha256(), hashlib.sha256(), [0], [time.monotonic()]
def count(text):
    printed[0] += text.count("y\\n") * 2 + text.startswith("\\n") + text.endswith("y")

with Sandbox(disk="2G", timeout="10m") as box:
    box.files.write("/tmp/large", chunks(sent))
    clock.append(time.monotonic())
    for chunk in box.files.stream("/tmp/large"):
        received.update(chunk)
    clock.append(time.monotonic())
    done = box.commands.run("yes | head -c 1G", max_output="unlimited", on_stdout=count)
    clock.append(time.monotonic())
    inside = box.commands.run("sha256sum /tmp/large").stdout[:64]
    json.dump({
        "digests": [sent.hexdigest(), received.hexdigest(), inside],
        "printed": [printed[0], done.usage.output_bytes, done.exit_code],
        "peak_mb": [peak("self"), peak(box.status().pid)],
        "seconds": [round(b - a, 1) for a, b in zip(clock, clock[1:])],
    }, sys.stdout)
"""


def test_a_gigabyte_goes_in_and_out_in_little_memory(box):
    done = box.native(PYTHON, "-c", STREAMER, env=sdk_environment(box), timeout=900)
    assert done.returncode == 0, done.stderr
    figures = json.loads(done.stdout)
    print(figures)
    assert len(set(figures["digests"])) == 1
    assert figures["printed"] == [GIGABYTE, GIGABYTE, 0]
    assert max(figures["peak_mb"]) < 100


def test_ten_thousand_commands_leak_nothing(sandbox):
    server = sandbox.status().pid

    def run(count):
        for number in range(count):
            background = number % 10 == 0
            done = sandbox.commands.run(["cat"], stdin=str(number), background=background)
            assert (done.wait() if background else done).stdout == str(number)
        status = sandbox.status()
        return {
            "server descriptors": descriptor_count(server),
            "own descriptors": descriptor_count(os.getpid()),
            "processes": status.processes,
            "server kB": status_kilobytes(server, "RssAnon"),
            "guest kB": status.memory_bytes >> 10,
            "disk kB": status.disk_bytes >> 10,
            "own kB": tracemalloc.get_traced_memory()[0] >> 10,
        }

    tracemalloc.start()
    try:
        before, after = run(500), run(10_000)
    finally:
        tracemalloc.stop()
    print(before, after)
    for what in before:
        assert after[what] - before[what] <= (256 if what.endswith("kB") else 0), what


@pytest.fixture
def ssh(box):
    """A launcher that goes through an sshd of the test's own, on loopback, with new keys."""
    folder = box.folder("ssh")
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
        "PidFile none\nStrictModes no\nUsePAM no\nAuthenticationMethods publickey\nPermitUserRC no\n"
        f"SetEnv HOME={box.home} TRAPBOX_STATE={box.state} PATH={box.binary.parent}:/usr/bin:/bin\n"
    )
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # sshd insists on it; its service would make it
    daemon = box.popen_native("/usr/sbin/sshd", "-D", "-e", "-f", folder / "config", timeout=600)
    assert "listening on 127.0.0.1" in daemon.stderr.readline()
    options = [
        "BatchMode=yes",
        "IdentitiesOnly=yes",
        "IdentityAgent=none",
        f"UserKnownHostsFile={folder}/known",
    ]
    flags = ["-F", "none", "-i", f"{folder}/user", "-p", str(port), *(f"-o{option}" for option in options)]
    return ["ssh", *flags, "127.0.0.1"]


def test_the_launcher_works_over_ssh(ssh, start):
    remote = start(launcher=ssh, memory="200M", env={"ODD": "a 'b' $c; d"})
    server, data = remote.status().pid, os.urandom(20 << 20)
    assert "SSH_CONNECTION=127.0.0.1" in Path(f"/proc/{server}/environ").read_text()
    assert remote.commands.run('echo "$ODD"').stdout == "a 'b' $c; d\n"
    remote.files.write("data", data)
    remote.run_code("x = 21")
    assert remote.run_code("while True: pass", timeout=0.5).reason == "timeout"
    assert remote.run_code("x * 2").text == "42"
    with remote.fork() as fork:
        assert fork.files.read_bytes("data") == data
    remote.close()
    assert not is_running(server)
    with pytest.raises(StartError, match="Permission denied"):
        start(launcher=[word.replace("/user", "/host") for word in ssh])


def test_a_sandbox_over_ssh_dies_with_its_owner(ssh, box):
    code = f"import sys, trapbox; box = trapbox.Sandbox(launcher={ssh}); print(box.status().pid); input()"
    owner = box.popen_native(PYTHON, "-uc", code, env=sdk_environment(box), stdin=subprocess.PIPE)
    server = int(owner.stdout.readline())
    assert is_running(server)
    owner.kill()
    wait_until(lambda: not is_running(server))


def snippet(number):
    """Code, and the reason, text and error that it should come to. None can do harm without a sandbox."""
    if number % 50 == 7:
        return "import time; time.sleep(120)", ("timeout", None, "TimeoutError")
    if number % 200 == 11:
        code = "import signal, time; signal.signal(signal.SIGINT, signal.SIG_IGN); time.sleep(120)"
        return code, ("timeout", None, "TimeoutError")
    if number % 50 == 23:
        return "import time; data = b'x' * (300 << 20); time.sleep(120)", ("memory", None, "MemoryError")
    if number % 100 == 31:
        return "import os; os.abort()", ("crashed", None, "InterpreterCrashed")
    if number % 20 == 0:
        return "1 / 0", ("finished", None, "ZeroDivisionError")
    return f"assert 'x' not in dir(); x = {number}; x * x", ("finished", str(number * number), None)


@contextmanager
def dask_client(box, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT / "python"))
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "local_directory": str(box.folder("dask")),
    }
    with LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster, Client(cluster) as client:
        yield client


def test_dask_runs_a_thousand_snippets_on_two_workers(box, monkeypatch):
    codes, expected = zip(*map(snippet, range(1000)), strict=True)
    with dask_client(box, monkeypatch) as client:
        with pytest.raises(StartError, match="did you mean"):
            trapbox.dask.install(client, memroy="64M")
        trapbox.dask.install(client, memory="64M", memory_budget="512M")
        workers, began = client.run(os.getpid), time.monotonic()
        results = client.gather(trapbox.dask.map_code(client, codes, timeout=5))
        print(Counter(done.reason for done in results), f"in {time.monotonic() - began:.0f} s")
        assert [(done.reason, done.text, done.error and done.error.name) for done in results] == list(
            expected
        )
        assert client.run(os.getpid) == workers
        assert len(set(workers.values())) == 2
    wait_until(lambda: not list(box.state.glob("runs/*")))


def test_dask_loses_no_task_of_an_image_when_a_worker_is_killed(box, monkeypatch):
    def task(number):
        with trapbox.dask.worker_pool().sandbox() as sandbox:
            done = sandbox.commands.run(
                f"sleep 0.1; echo $(cat /task) $(({number} * 2)) | tee -a /seen; cat /seen"
            )
        return done.stdout, os.getpid()

    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:1")
    image = Layout(box.folder("layouts") / "task").with_shell(file("task", "of the image"))
    with dask_client(box, monkeypatch) as client:
        trapbox.dask.install(client, image=image.ref, preload=None)
        victim, survivor = client.run(os.getpid).values()
        futures, workers = client.map(task, range(200)), Counter()
        for _, (_, worker) in as_completed(futures, with_results=True):
            workers[worker] += 1
            if workers[victim] >= 10 and workers[survivor] >= 10:
                break
        doomed = process_tree(victim)
        assert len(doomed) > 1
        assert not all(future.done() for future in futures)
        os.kill(victim, signal.SIGKILL)
        results = client.gather(futures)
        assert [printed for printed, _ in results] == [f"of the image {n * 2}\n" * 2 for n in range(200)]
        print(Counter(worker for _, worker in results))
        wait_until(lambda: not any(map(is_running, doomed)))
    wait_until(lambda: not list(box.state.glob("runs/*")))
