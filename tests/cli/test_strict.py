"""What still runs on the few calls that strict leaves, and that it does not nest."""

import pytest

from cli.checks import PYTHON, output_of, own_lines, path_with, plant, shell
from support import Box

STRICT = ("--level", "strict", "--timeout", "2m")

CPP = """
#include <future>
#include <iostream>
int main() {
    int n;
    std::cin >> n;
    std::cout << std::async(std::launch::async, [n] { return 6 * n; }).get() << std::endl;
}
"""
PYTHON_JOB = """
import asyncio, mmap, multiprocessing, os, shutil, signal, socket, sqlite3, subprocess, time
os.chdir("/tmp")
with open("a", "w+b") as file:
    os.posix_fallocate(file.fileno(), 0, 4096)
    with mmap.mmap(file.fileno(), 0) as memory:
        memory[:2] = b"42"
        memory.flush()
    os.fsync(file.fileno())
shutil.copy("a", "b")
left, right = socket.socketpair()
left.sendfile(open("b", "rb"), 0, 2)
with sqlite3.connect("db") as db:
    db.execute("create table t(x)")
seen = []
for number in signal.SIGALRM, signal.SIGUSR1:
    signal.signal(number, lambda number, _: seen.append(number))
os.kill(os.getpid(), signal.SIGUSR1)
assert seen == [signal.SIGUSR1]
signal.setitimer(signal.ITIMER_REAL, 0.001)
while len(seen) < 2:
    time.sleep(0.001)
asyncio.run(asyncio.sleep(0.01))
with multiprocessing.Pool(2) as pool:
    assert pool.map(abs, [-1]) == [1]
subprocess.run(["timeout", "60", "echo", right.recv(2)], check=True)
"""
NODE = """
const fs = require("fs"), {execFileSync} = require("child_process"), {Worker} = require("worker_threads");
fs.writeFileSync("/tmp/a", "21");
fs.copyFileSync("/tmp/a", "/tmp/b");
new Worker("require('worker_threads').parentPort.postMessage(2)", {eval: true}).on("message", factor =>
    setTimeout(() => console.log(factor * execFileSync("cat", ["/tmp/b"])), 10));
"""
JAVA = """
import java.nio.file.*;
public class Main {
    public static void main(String[] arguments) throws Exception {
        Files.copy(Files.writeString(Path.of("/tmp/a"), "42\\n"), Path.of("/tmp/b"));
        Thread.sleep(10);
        System.gc();
        System.exit(new ProcessBuilder("cat", "/tmp/b").inheritIO().start().waitFor());
    }
}
"""
JOBS = {
    "g++": ("a.cc", CPP, "g++ -pthread a.cc -o /tmp/a && echo 7 | /tmp/a"),
    "python3": ("a.py", PYTHON_JOB, f"{PYTHON} a.py"),
    "node": ("a.js", NODE, "node a.js"),
    "java": ("Main.java", JAVA, "java Main.java"),
}


@pytest.mark.parametrize("program", JOBS)
def test_a_runtime_needs_no_more_calls(box: Box, program: str) -> None:
    name, source, command = JOBS[program]
    plant(box, box.work, {name: source})
    done = box.run(*STRICT, "--", "sh", "-c", command, env=path_with(program), timeout=120)
    assert (done.returncode, done.stdout, done.stderr) == (0, "42\n", "")


@pytest.mark.parametrize(
    "options",
    [
        STRICT,
        ("--nesting", "off"),
        ("--", "trapbox", "run", "--nesting", "off"),
        ("--", "trapbox", "run", *STRICT),
    ],
    ids=["strict", "off", "off-in-a-child", "strict-child"],
)
def test_nesting_can_be_off(box: Box, options: tuple[str, ...]) -> None:
    done = box.run(*options, "--", "trapbox", "run", "--", "echo", "inside")
    assert (done.returncode, done.stdout) == (125, "")
    assert "--nesting on" in own_lines(done)


def test_strict_nests_if_told_to(box: Box) -> None:
    assert shell(box, "echo inside | trapbox run -- cat", *STRICT, "--nesting", "on") == "inside\n"


def test_a_strict_child_has_the_same_files_in_both_modes(box: Box) -> None:
    plant(box, box.work, {"file": "text\n"})
    for mode in ("direct", "proxied"):
        command = ("trapbox", "run", *STRICT, "--io", mode, "--", "sh", "-c", "cat file file; sync file")
        assert output_of(box.run("--", *command)) == "text\n" * 2
