"""Unmodified programs do their everyday work on every kind of host."""

import hashlib

from cli.checks import PYTHON, output_of, path_with, plant, shell
from support import Box


def test_bash(any_box: Box) -> None:
    script = """
        set -euo pipefail
        words=(one two three)
        echo "${#words[@]} $(echo "${words[1]}" | tr a-z A-Z)"
        cat <<<here-string
        paste <(echo left) <(echo right)
        (exit 3) & wait $! || echo "child $?"
        mkdir -p a/b && cd a/b && touch x.c y.c && echo *.c && cd ../.. && echo a/*/x.c
        trap 'echo trapped' USR1; kill -USR1 $$
    """
    expected = "3 TWO\nhere-string\nleft\tright\nchild 3\nx.c y.c\na/b/x.c\ntrapped\n"
    assert output_of(any_box.run("--", "bash", "-c", script)) == expected


def test_coreutils(any_box: Box) -> None:
    script = """
        mkdir -p a/b
        printf '3\\n1\\n2\\n' >a/b/numbers
        chmod 640 a/b/numbers
        touch -d @1000000000 a/b/numbers
        ln -s b/numbers a/link
        cp -a a copy
        mv copy moved
        rm -r a
        sort moved/link | head -n 2
        stat -c '%a %s %Y %U' moved/b/numbers
        realpath --relative-to=. moved/link
        sha256sum <moved/link
        truncate -s 2 moved/link && wc -c <moved/link
        ls . moved
    """
    digest = hashlib.sha256(b"3\n1\n2\n").hexdigest()
    assert shell(any_box, script) == (
        f"1\n2\n640 6 1000000000 sandbox\nmoved/b/numbers\n{digest}  -\n2\n.:\nmoved\n\nmoved:\nb\nlink\n"
    )


def test_make_rebuilds_only_what_is_stale(any_box: Box) -> None:
    makefile = "all: a.out b.out\n\t@cat $^\n%.out: %.in\n\t@tr a-z A-Z <$< >$@; echo $@ >>built\n"
    plant(any_box, any_box.work, {"Makefile": makefile, "a.in": "a\n", "b.in": "b\n"})
    script = "make -j2; rm built; touch -d @1 b.out; make -j2; cat built"
    assert shell(any_box, script) == "A\nB\nA\nB\nb.out\n"


def test_gcc_and_the_programs_that_it_links(any_box: Box) -> None:
    sources = {
        "answer.c": "int answer(void) { return 42; }\n",
        "main.c": '#include <stdio.h>\nint answer(void);\nint main(void) { printf("%d\\n", answer()); }\n',
    }
    plant(any_box, any_box.work, sources)
    script = """
        gcc -fPIC -c main.c answer.c
        gcc -shared -o libanswer.so answer.o
        gcc -o shared main.o -L. -lanswer -Wl,-rpath,'$ORIGIN' && ./shared
        for kind in -no-pie -static -static-pie; do gcc $kind -o program main.o answer.o; ./program; done
    """
    assert shell(any_box, script) == "42\n" * 4


def test_git(any_box: Box) -> None:
    script = """
        git config --global user.name Ada
        git config --global user.email ada@example.com
        git init -q -b main repo && cd repo
        echo one >file && git add file && git commit -qm first
        git switch -qc topic && echo two >>file && git commit -qam second
        git switch -q main && git merge -q topic
        git gc -q && git fsck --strict
        git clone -q --no-local . ../clone && cd ../clone
        git log --format='%an %s' && cat file
        rm file && git status --porcelain
    """
    assert shell(any_box, script) == "Ada second\nAda first\none\ntwo\n D file\n"


def test_python_threads(any_box: Box) -> None:
    program = """
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

def round_trip(number):
    file = Path(f"/tmp/{number}")
    file.write_text(str(number))
    return int(file.read_text())

with ThreadPoolExecutor(8) as pool:
    print(sum(pool.map(round_trip, range(200))))
"""
    assert output_of(any_box.run("--", PYTHON, "-c", program)) == f"{sum(range(200))}\n"


def test_python_subprocess(any_box: Box) -> None:
    program = """
import subprocess

print(subprocess.check_output(["tr", "a-z", "A-Z"], input="quiet", text=True))
print(subprocess.check_output(["pwd"], cwd="/usr/share", text=True), end="")
sleeper = subprocess.Popen(["sleep", "30"])
sleeper.terminate()
print(sleeper.wait())
try:
    subprocess.run(["no-such-program"])
except FileNotFoundError:
    print("not found")
"""
    assert output_of(any_box.run("--", PYTHON, "-c", program)) == "QUIET\n/usr/share\n-15\nnot found\n"


def test_python_asyncio(any_box: Box) -> None:
    program = """
import asyncio

async def echo(word):
    child = await asyncio.create_subprocess_exec("echo", word, stdout=asyncio.subprocess.PIPE)
    return (await child.communicate())[0].decode().strip()

async def main():
    print(*await asyncio.gather(echo("a"), echo("b"), asyncio.to_thread(abs, -3), asyncio.sleep(0.01, "d")))

asyncio.run(main())
"""
    assert output_of(any_box.run("--", PYTHON, "-c", program)) == "a b 3 d\n"


def test_node(any_box: Box) -> None:
    program = """
        const { execFileSync } = require("child_process");
        const { Worker } = require("worker_threads");
        const files = require("fs/promises");
        (async () => {
            await files.mkdir("a/b", { recursive: true });
            await files.writeFile("a/b/file", "written");
            console.log(await files.readdir("a"), execFileSync("cat", ["a/b/file"]).toString());
            console.log(require("os").userInfo().username, require("os").cpus().length > 0);
            const work = "require('worker_threads').parentPort.postMessage(6 * 7)";
            new Worker(work, { eval: true }).on("message", console.log);
        })();
    """
    result = any_box.run("--", "node", "-e", program, env=path_with("node"))
    assert output_of(result) == "[ 'b' ] written\nsandbox true\n42\n"


def test_static_busybox(any_box: Box) -> None:
    script = """
        busybox mkdir tree && echo leaf >tree/file
        busybox tar czf tree.tgz tree && busybox rm -r tree && busybox tar xzf tree.tgz
        busybox find tree -type f | busybox xargs busybox cat
        busybox seq 4 | awk '{ sum += $1 } END { print sum }'
    """
    assert output_of(any_box.run("--", "busybox", "sh", "-ec", script)) == "leaf\n10\n"
