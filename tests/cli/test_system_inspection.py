"""The synthetic /proc and /sys satisfy the tools and runtimes that read them."""

import fcntl
import os
import re
from pathlib import Path

from cli.checks import PYTHON, output_of, path_with, plant, shell
from support import Box

GO_PROGRAM = """package main

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
)

func main() {
	squares := make(chan int)
	for i := 1; i <= 10; i++ {
		go func(n int) { squares <- n * n }(i)
	}
	sum := 0
	for i := 0; i < 10; i++ {
		sum += <-squares
	}
	runtime.GC()
	self, _ := os.Executable()
	child, _ := exec.Command("echo", "child").Output()
	fmt.Print(sum, " ", runtime.NumCPU(), " ", self, " ", string(child))
}
"""

JAVA_PROGRAM = """import java.nio.file.*;
import java.util.stream.IntStream;

public class Main {
    public static void main(String[] arguments) throws Exception {
        Path file = Files.writeString(Files.createTempFile("java", null), "written");
        byte[] read = new ProcessBuilder("cat", file.toString()).start().getInputStream().readAllBytes();
        int sum = IntStream.rangeClosed(1, 100).parallel().sum();
        System.out.println(sum + " " + new String(read) + " " + System.getProperty("user.name"));
    }
}
"""

PSUTIL_PROGRAM = """
import os, time, psutil

file = open("/tmp/open", "w")
me = psutil.Process()
info = me.as_dict()
assert [process.pid for process in psutil.process_iter()] == [1, os.getpid()] and me.parent().name() == "init"
assert abs(info["create_time"] - time.time()) < 30 and abs(psutil.boot_time() - time.time()) < 30
assert info["memory_full_info"].uss > 0 and info["memory_maps"] and info["num_threads"] == 1
assert 0 < psutil.virtual_memory().available and psutil.swap_memory().total == 0
assert list(psutil.net_io_counters(pernic=True)) == ["lo", "eth0"] and psutil.disk_partitions(all=True)
assert len(psutil.cpu_percent(0.01, percpu=True)) == psutil.cpu_count()
print(info["username"], info["status"], *[opened.path for opened in info["open_files"]])
"""

READ_ALL_OF_PROC = """
import mmap, os

file = open("/tmp/mapped", "w+b", buffering=0)
file.write(b"x")
mapping = mmap.mmap(file.fileno(), 1)
for top in ("/proc", "/sys"):
    for folder, folders, files in os.walk(top):
        for path in (os.path.join(folder, name) for name in folders + files if name != "mem"):
            try:
                print(os.readlink(path) if os.path.islink(path) else open(path, "rb").read())
            except (IsADirectoryError, FileNotFoundError):
                pass
"""


def core_count() -> int:
    return len(os.sched_getaffinity(0))


def test_ps_shows_names_arguments_and_parents(box: Box) -> None:
    pid, *listing = shell(box, "echo $$; ps -e -o ppid=,user=,comm=,args=; true").splitlines()
    assert [pid, "sandbox", "ps", "ps", "-e", "-o", "ppid=,user=,comm=,args="] in map(str.split, listing)


def test_ps_shows_no_process_of_the_host(box: Box) -> None:
    canary = box.popen_native("sleep", "59")
    listing = shell(box, "ps -e -o pid=,args=")
    assert "ps -e" in listing
    assert "sleep 59" not in listing
    assert str(canary.pid) not in listing.split()


def test_top_counts_the_tasks_that_it_lists(box: Box) -> None:
    summary, _, table = output_of(box.run("--", "top", "-bn1")).partition("COMMAND\n")
    rows = [line.split() for line in table.splitlines() if line]
    assert re.search(rf"Tasks: +{len(rows)} total", summary)
    assert ("sandbox", "top") in [(row[1], row[-1]) for row in rows]


def test_free_reports_no_more_than_the_host_has(box: Box) -> None:
    label, total, *_, available = output_of(box.run("--", "free", "-b")).splitlines()[1].split()
    assert label == "Mem:"
    assert 0 < int(available) <= int(total) <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")


def test_nproc_counts_the_usable_cores(box: Box) -> None:
    assert output_of(box.run("--", "nproc")) == f"{core_count()}\n"


def test_go_builds_and_runs_a_program(box: Box) -> None:
    plant(box, box.work, {"main.go": GO_PROGRAM})
    output = shell(box, "go build -o /tmp/squares main.go; /tmp/squares", env=path_with("go"), timeout=180)
    assert output == f"385 {core_count()} /tmp/squares child\n"


def test_java_compiles_and_runs_a_program(box: Box) -> None:
    plant(box, box.work, {"Main.java": JAVA_PROGRAM})
    assert shell(box, "java Main.java", env=path_with("java"), timeout=180) == "5050 written sandbox\n"


def test_lscpu_describes_the_usable_cores(box: Box) -> None:
    rows = [line for line in shell(box, "lscpu --parse=cpu").splitlines() if not line.startswith("#")]
    assert rows == [str(cpu) for cpu in sorted(os.sched_getaffinity(0))]


def test_df_and_findmnt_name_no_host_path(box: Box) -> None:
    folder = box.folder("on-the-host")
    listing = shell(box, "df -a; findmnt -l; cat /proc/mounts", "--ro", f"{folder}:/with space")
    assert listing.count("/with space") == 2
    assert "/with\\040space hostfs ro," in listing
    assert "on-the-host" not in listing
    assert str(box.state) not in listing


def test_psutil_sees_the_sandbox(box: Box) -> None:
    assert output_of(box.run("--", PYTHON, "-c", PSUTIL_PROGRAM)).split() == [
        "sandbox",
        "running",
        "/tmp/open",
    ]


def test_no_file_in_proc_names_the_state_folder_or_a_host_variable(any_box: Box) -> None:
    output = output_of(any_box.run("--", PYTHON, "-c", READ_ALL_OF_PROC, env={"CANARY": "host-only-value"}))
    assert "/tmp/mapped" in output
    assert str(any_box.state) not in output
    assert "host-only-value" not in output


def test_a_rewound_file_is_made_afresh(box: Box) -> None:
    script = "f = open('/proc/self/status'); f.read(); import os; os.umask(0o71); f.seek(0); print(f.read())"
    assert "Umask:\t0071" in output_of(box.run("--", PYTHON, "-c", script))


def test_a_stopped_process_shows_as_stopped(box: Box) -> None:
    script = """
        sleep 30 & kill -STOP $!
        until ps -o stat= $! | grep -q T; do sleep 0.01; done
        grep State /proc/$!/status
    """
    assert shell(box, script, timeout=10) == "State:\tT (stopped)\n"


def test_proc_locks_has_none_of_a_strangers(box: Box) -> None:
    with open(box.work / "shared", "w") as shared:
        fcntl.flock(shared, fcntl.LOCK_SH)
        assert f" {os.getpid()} " in Path("/proc/locks").read_text()
        script = 'exec 3<shared; flock -s 3; cut -d" " -f2 /proc/locks'
        assert output_of(box.run("--rw", box.work, "--", "sh", "-c", script)) == "FLOCK\n"


def test_a_cpus_kind_and_the_size_of_a_page_are_the_hosts(box: Box) -> None:
    script = f"""
        stat -f -c %S /proc /sys; grep -s . /proc/sys/abi/s?e_* || true
        cd /sys/devices/system/cpu/cpu{min(os.sched_getaffinity(0))}
        grep -s . cpu_capacity topology/cluster_id regs/identification/midr_el1 || true
    """
    assert shell(box, script) == output_of(box.native("sh", "-c", script))
