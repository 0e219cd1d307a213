"""Policy files as people save them, and what trapbox says about the ones that it cannot read."""

import json
from pathlib import Path
from typing import Any

import jsonschema
import pytest
import yaml

from cli.checks import output_of, own_lines, plant, shell
from support import CHECKOUT, Box
from support.box import Argument

EXAMPLES = sorted((CHECKOUT / "examples/policies").glob("*.yaml"))
CLEAN = 'ro: [/data]\nallow-net: ["*.example.org:443"]\nmemory: 512M\ntimeout: 90s\nquiet: true\n'
AS_JSON = json.dumps(yaml.safe_load(CLEAN), indent="\t")


def shown(box: Box, *options: Argument) -> dict[str, Any]:
    return json.loads(output_of(box.command("policy", "show", "--json", *options)))


def saved(box: Box, text: str | bytes, name: str = "policy.yaml") -> Path:
    file = box.work / name
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(text if isinstance(text, bytes) else text.encode())
    return file


def meaning(box: Box, text: str | bytes) -> dict[str, Any]:
    return shown(box, "--policy", saved(box, text))


SPELLINGS = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "markers": f"---\n{CLEAN}...\n",
    "json": AS_JSON,
    "json-in-tabs": f"\ufeff\t{AS_JSON}\n\t\n",
    "json-utf-16": AS_JSON.encode("utf-16"),
    "json-slashes": AS_JSON.replace("/", "\\/"),
    "json-schema": AS_JSON.replace("{", '{"$schema": "policy.schema.json",'),
    "scalar": CLEAN.replace("[/data]", "/data/"),
    "block": CLEAN.replace("[/data]", "|\n  /data\n\n"),
    "underscore": CLEAN.replace("allow-net", "allow_net"),
    "camel": CLEAN.replace("allow-net", "allowNet"),
    "upper-case-host": CLEAN.replace("example.org", "Example.ORG"),
    "empty-list": CLEAN + "rw:\ncow: []\n",
    "alias": CLEAN.replace("[/data]", "[&d /data, *d]"),
    "yes": CLEAN.replace("true", "Yes"),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spelling_means_the_same(box: Box, name: str) -> None:
    assert meaning(box, SPELLINGS[name]) == {**yaml.safe_load(CLEAN), "level": "standard", "pids": 2048}


@pytest.mark.parametrize(
    ("key", "spellings", "value"),
    [
        ("memory", ["512m", "512 MB", "512MiB", "512Mi", "0.5G", "536870912", "536_870_912"], "512M"),
        ("timeout", ["90", "90.0", "1.5m", "1m30s", "1 min 30 sec", "90000ms"], "90s"),
        ("timeout", ["0.0001", "1ms"], "1ms"),
        ("pids", ["unlimited", "None"], "unlimited"),
    ],
)
def test_quantity_is_read_exactly(box: Box, key: str, spellings: list[str], value: str) -> None:
    assert {meaning(box, f"{key}: {text}")[key] for text in spellings} == {value}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("quiet: true\nmemroy: 1G", ":2: unknown key memroy: did you mean memory?"),
        ("allow-net: a.test\n\nallow_net: b.test", ":3: allow-net is already given on line 1"),
        ("\nmemory: lots", ":2: memory lots: expected a size"),
        ("memory: 512", "must be at least"),
        ("memory: 1,5G", "comma"),
        ("memory: -1", "expected a size"),
        ("memory: 99999999999T", "too large"),
        ("memory:", "memory: the value is missing"),
        ("memory: [1G]", "expected one value"),
        ("timeout: 0", "must be at least"),
        ("timeout: 1m30", "expected a time"),
        ("pids: 1.5", "expected a whole number"),
        ("level: lite", "expected strict, standard, light or minimal"),
        ("quiet: maybe", "expected true or false"),
        ("allow-net:\n  - *.example.org", ":2: a value that starts with * needs quotes"),
        ("allow-net:\n  - example.org: 443", ":2: allow-net: expected RULE, not a mapping"),
        ("allow-net: [https://example.org]", "not a URL"),
        ("hide: a.pem, b.pem", "write several items as [A, B]"),
        ("hide:\n  a.pem\n  b.pem", "write several items as [A, B]"),
        ("hide: [!a.pem ]", "needs quotes"),
        ("hide: [../a.pem]", "would match nothing"),
        ("ro: ~", 'write "~" in quotes'),
        ("ro: [/data:/data:ro]", "takes no :ro"),
        ('ro: ["/a\\0b"]', "NUL"),
        ("ro:\n\t- /data", ":2: YAML is indented with spaces"),
        ("env: {A: 1, A: 2}", "A is given twice"),
        ("", "the file has no settings"),
        ("hide: \u201c*.pem\u201d", "straight quotes"),
        ("hide: key.pem\u200b", "invisible character"),
        ("memory:\u00a0512M", "no-break space"),
        ('// note\n{"quiet": true}', "a comment starts with #"),
        ("```yaml\nquiet: true\n```", "Markdown fence"),
        ("- ro", "expected lines of KEY: VALUE"),
        ("quiet: true\n---\nquiet: false", ":3: a file holds one policy"),
        (b"\nro: [/caf\xe9]", ":2: "),
    ],
)
def test_mistake_is_named_and_nothing_runs(box: Box, text: str | bytes, cause: str) -> None:
    result = box.run("--policy", saved(box, text).name, "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (125, "")
    assert own_lines(result).startswith("trapbox: policy.yaml:")
    assert cause in own_lines(result)


def alias_bomb() -> str:
    keys = ["hide", "unhide", "allow-net", "deny-net", "env", "ro", "rw", "cow"]
    lines = [f"{key}: &a{n + 1} [{', '.join([f'*a{n}'] * 50)}]" for n, key in enumerate(keys)]
    return "\n".join(["keep: &a0 boom", *lines])


@pytest.mark.parametrize(
    ("text", "cause"),
    [("#" * (2**20 + 1), "1 MiB"), ("ro: " + "[" * 500_000, "do not nest"), (alias_bomb(), "aliases")],
    ids=["large", "deep", "bomb"],
)
def test_oversized_file_is_refused(box: Box, text: str, cause: str) -> None:
    result = box.command("policy", "check", saved(box, text))
    assert result.returncode == 125
    assert cause in own_lines(result)


def test_paths_start_at_the_file_and_at_home(box: Box) -> None:
    file = saved(box, 'ro: [data, "../up:/up", ~/models, "~"]\nhide: ~/models/*.key', "conf/policy.yaml")
    policy = shown(box, "--policy", file.relative_to(box.work))
    assert policy["ro"] == [
        f"{box.work}/conf/data",
        f"{box.work}/up:/up",
        f"{box.home}/models",
        f"{box.home}",
    ]
    assert policy["hide"] == [f"{box.home}/models/*.key"]


def test_json_escapes_beyond_the_basic_plane(box: Box) -> None:
    assert meaning(box, json.dumps({"ro": "/\U0001f600\\ud83d"}))["ro"] == ["/\U0001f600\\ud83d"]


def test_flags_add_to_the_file_and_the_file_to_the_level(box: Box) -> None:
    file = saved(box, "level: light\nallow-net: 10.0.0.1\nrw: [/a, /b]\npids: 10\nmemory: 1G\nquiet: true")
    flags = ["--memory", "2G", "--allow-net", "10.0.0.2", "--ro", "/a", "--quiet=false"]
    assert shown(box, *flags, "--policy", file) == {
        "level": "light",
        "ro": ["/a"],
        "rw": ["/b"],
        "allow-net": ["public", "10.0.0.1", "10.0.0.2"],
        "memory": "2G",
        "pids": 10,
        "net-rate": 100,
        "quiet": False,
    }


def test_file_governs_the_run(box: Box) -> None:
    plant(box, box.work, {"conf/data/file": "text\n", "conf/data/key.pem": "canary"})
    file = saved(box, "ro: data:/data\nhide: '*.pem'\nenv: {A: 1, B: }\nworkdir: /data", "conf/policy.yaml")
    assert shell(box, "cat *; echo $A $B", "--policy", file, env={"B": "2"}) == "text\n1 2\n"


def test_policy_can_come_through_a_pipe(box: Box) -> None:
    result = box.command("policy", "show", "--json", "--policy", "/dev/stdin", input="ro: data")
    assert json.loads(output_of(result))["ro"] == [f"{box.work}/data"]


def test_what_is_shown_reads_back_the_same(box: Box) -> None:
    odd = ["a, b", "*", "null", 'q"\\', "x:", "a #b", "\u202e\x1b", "é", "[x]"]
    options = [f"--hide={text}" for text in odd] + ["--ro=/a:b:/c", "--user=1:2", "--timeout=1.5"]
    text = output_of(box.command("policy", "show", *options))
    assert meaning(box, text) == shown(box, *options)
    assert meaning(box, text)["hide"] == odd


@pytest.mark.parametrize("options", [[], ["--json"], ["-e", "BAD NAME=canary"], ["--evn=A=canary"]])
def test_value_of_a_variable_is_never_shown(box: Box, options: list[str]) -> None:
    result = box.command("policy", "show", "-e", "TOKEN=canary", *options)
    assert result.stdout or result.stderr
    assert "canary" not in result.stdout + result.stderr


def test_published_schema_is_current(box: Box) -> None:
    published = (CHECKOUT / "docs/reference/policy.schema.json").read_text()
    assert output_of(box.command("policy", "schema")) == published, "build the target `docs`"


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_example_is_valid_and_fits_the_schema(box: Box, example: Path) -> None:
    file = saved(box, example.read_text())
    assert output_of(box.command("policy", "check", file)) == f"{file}: valid\n"
    schema = json.loads(output_of(box.command("policy", "schema")))
    jsonschema.validate(yaml.safe_load(example.read_text()), schema)
    jsonschema.validate(shown(box, "--policy", file), schema)


def test_python_example_reads_its_input_and_writes_its_output(box: Box) -> None:
    job = "import shutil; shutil.copy('input/data', 'output/copy')"
    plant(box, box.work, {"input/job.py": job, "input/data": "text", "output/.keep": ""})
    file = saved(box, (CHECKOUT / "examples/policies/python-job.yaml").read_text())
    assert shell(box, "python3 input/job.py; ls", "--policy", file) == "input\noutput\n"
    assert (box.work / "output/copy").read_text() == "text"


def test_node_example_changes_only_dist(box: Box) -> None:
    plant(box, box.work, {"dist/old": ""})
    file = saved(box, (CHECKOUT / "examples/policies/node-build.yaml").read_text())
    shell(box, "mkdir node_modules; rm dist/*; echo $CI >dist/new", "--policy", file)
    assert sorted(path.name for path in box.work.rglob("*")) == ["dist", "new", "policy.yaml"]


@pytest.mark.parametrize("policy", [{"memroy": "1G"}, {"memory": "lots"}, {"level": "x"}, {"ro": [1]}])
def test_schema_rejects_a_mistake(box: Box, policy: dict[str, Any]) -> None:
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(policy, json.loads(output_of(box.command("policy", "schema"))))
