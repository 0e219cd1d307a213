"""The synthetic /proc and /sys satisfy the tools and runtimes that read them."""

import os
import re

from cli.checks import output_of, path_with, plant, shell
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
