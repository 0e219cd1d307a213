"""Every fenced example in the manual runs, in the project that project.py prepares.

A page of the guide is followed from top to bottom in an empty folder, as a reader would. There, a block whose
first line is `# NAME.py` or `# NAME.yaml` is saved under that name, and the block after any other Python is
what that prints. On other pages each example stands alone.

Nothing is sent anywhere. With network options only the project's own scripts and `make` are run, and they
connect nowhere; of any other such command, `policy show` checks the options. The commands of install.md
change the system, so ./dev test packages runs them. TypeScript needs npm, so ./dev test typescript runs that.
"""

import json
import re
import shlex
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from cli.checks import PYTHON, output_of
from manual.pages import EXAMPLES, PAGES, Example, examples_in
from manual.project import Project
from support import CHECKOUT, Box

OPENS_THE_NETWORK = re.compile(r"--allow-net|--publish|--level[ =](light|minimal)")
RULE = re.compile(r"--(allow|deny)-net[ =]\S+|(allow|deny)_net=\[.*?\]")
OUTSIDE_HOST = re.compile(r"https?://|\w\.(com|org|net|io|dev)\b|\b(?!127\.)\d+(\.\d+){3}\b")
SAVED_AS = re.compile(r"# (\S+\.(?:py|yaml))\n")
GUIDE = sorted({each.page for each in EXAMPLES if each.page.startswith("guide/")})
PYTHON_START = """
from pathlib import Path
from trapbox import *
"""
WITH_A_BOX = "box = Sandbox()\n"
WITH_A_CLUSTER = """
from distributed import Client, LocalCluster
loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
client = Client(LocalCluster(n_workers=1, processes=False, **loopback))
snippets = ["6 * 7"]
"""


@pytest.fixture
def empty_project(box: Box) -> Iterator[Project]:
    made = Project(box)
    yield made
    made.stop_sandboxes()


@pytest.fixture
def project(empty_project: Project) -> Project:
    empty_project.fill()
    return empty_project


def standing_alone(language: str) -> list[Example]:
    return [each for each in examples_in(language) if each.page not in (*GUIDE, "reference/install.md")]


def harmless_form(line: str) -> str:
    line = re.sub(r"^\./dev run ", "trapbox run ", line)
    if line.startswith("./dev "):
        return ":"
    run = re.match(r"trapbox run (.*?) -- (.*)", line)
    if run and OPENS_THE_NETWORK.search(run[1]) and not run[2].startswith(("./", "make")):
        return f"trapbox policy show {run[1]}"
    return line


def run_example(project: Project, text: str, *interpreter: str) -> str:
    assert not OUTSIDE_HOST.search(RULE.sub("", text)), "this example might connect to an outside host"
    project.prepare_for(text)
    return output_of(
        project.box.native(*interpreter, project.localize(text), env=project.environment, timeout=300)
    )


def test_every_example_is_of_a_kind_that_is_checked() -> None:
    kinds = {"sh", "console", "python", "ts", "yaml", "json", "text", ""}
    assert {each.language for each in EXAMPLES} <= kinds
    assert {each.page for each in examples_in("text")} <= {*GUIDE, "reference/typescript.md"}
    output = examples_in("")
    assert [str(each) for each in output if re.search(r"^(\$|trapbox) ", each.text, re.MULTILINE)] == []


def check_commands(project: Project, example: Example) -> None:
    lines = map(harmless_form, example.text.replace("\\\n", "").splitlines())
    # set -e overlooks a failure on the left of &&.
    script = "".join(f"{line}\n(exit $?)\n" if "&&" in line else f"{line}\n" for line in lines)
    run_example(project, script, "bash", "-xec")


def check_session(project: Project, example: Example) -> None:
    def without_figures(text: str) -> list[str]:
        return [re.sub(r"( +[\d.]+){2,}$", " N", " ".join(line.split())) for line in text.splitlines()]

    for step in re.split(r"^\$ ", example.text, flags=re.MULTILINE)[1:]:
        command, _, shown = step.partition("\n")
        printed = run_example(project, f"exec 2>&1; {harmless_form(command)}\n:", "bash", "-c")
        assert set(without_figures(project.localize(shown))) <= set(without_figures(printed)), printed
        assert shown or not printed, printed


@pytest.mark.parametrize("page", GUIDE)
def test_guide_can_be_followed(empty_project: Project, page: str) -> None:
    examples = (each for each in EXAMPLES if each.page == page)
    for example in examples:
        if saved := SAVED_AS.match(example.text):
            empty_project.save(saved[1], example.text)
        elif example.language == "python":
            assert run_example(empty_project, example.text, PYTHON, "-c") == next(examples).text, example
        elif example.language not in ("text", "ts", "json"):
            {"sh": check_commands, "console": check_session}[example.language](empty_project, example)


def test_messages_that_the_guide_quotes_are_in_the_program(trapbox_binary: Path) -> None:
    page = (CHECKOUT / "docs/guide/troubleshooting.md").read_text()
    tables = "".join(re.findall(r"^\| The message has .*?\n\n", page, re.MULTILINE | re.DOTALL))
    quoted = re.findall(r"^\| `(.*?)`", tables, re.MULTILINE)
    program = trapbox_binary.read_bytes()
    assert quoted
    assert [text for text in quoted if text.encode() not in program] == []


@pytest.mark.parametrize("example", standing_alone("sh"), ids=str)
def test_commands_succeed(project: Project, example: Example) -> None:
    check_commands(project, example)


@pytest.mark.parametrize("example", standing_alone("console"), ids=str)
def test_session_prints_what_is_shown(project: Project, example: Example) -> None:
    check_session(project, example)


@pytest.mark.parametrize("example", standing_alone("python"), ids=str)
def test_python_raises_nothing(project: Project, example: Example) -> None:
    start = PYTHON_START + (WITH_A_BOX if "box." in example.text and " as box" not in example.text else "")
    if "trapbox.dask" in example.text:
        pytest.importorskip("distributed", reason="./dev test sdk installs Dask")
        start += WITH_A_CLUSTER
    run_example(project, start + example.text, PYTHON, "-c")


@pytest.mark.parametrize("example", examples_in("yaml"), ids=str)
def test_policy_is_valid(box: Box, example: Example) -> None:
    (box.work / "example.yaml").write_text(example.text)
    output_of(box.command("policy", "check", "example.yaml"))


@pytest.mark.parametrize("example", examples_in("json"), ids=str)
def test_json_is_an_object(example: Example) -> None:
    assert isinstance(json.loads(example.text), dict)


def test_dev_has_the_commands_that_are_named(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.syspath_prepend(CHECKOUT)
    from bench.__main__ import parse_options

    known = re.findall(
        r"^  ([a-z-]+) ", subprocess.check_output([CHECKOUT / "dev", "help"], text=True), re.MULTILINE
    )
    suites = re.findall(
        r"^\w+", subprocess.check_output([CHECKOUT / "dev", "test", "--list"], text=True), re.MULTILINE
    )
    lines = [line for page in PAGES for line in re.findall(r"\./dev ([^`#&\n]+)", page.read_text())]
    assert lines
    for verb, *words in map(shlex.split, lines):
        assert verb in (*known, "help")
        if verb == "bench" and "--help" not in words:
            end = [*words, "--"].index("--")
            parse_options(words[:end], words[end + 1 :])
        if verb == "test" and words and re.fullmatch("[a-z]+", words[0]):
            assert words[0] in suites


def test_dev_refuses_an_unknown_suite() -> None:
    done = subprocess.run([CHECKOUT / "dev", "test", "sanitised"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert "sanitised is neither a suite nor a path" in done.stderr


def test_packages_to_install_are_those_that_dev_installs() -> None:
    page = (CHECKOUT / "docs/reference/install.md").read_text()
    listed = re.search(r"^sudo apt install ((?:.*\\\n)*.*)", page, re.MULTILINE)
    script = '. tools/dev/apt.sh; echo "${build_packages[@]}"'
    installed = subprocess.check_output(["bash", "-c", script], cwd=CHECKOUT, text=True)
    assert set(listed[1].split()) - {"\\"} == set(installed.split())
