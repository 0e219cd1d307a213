"""manual.py FOLDER [EMULATOR...] TRAPBOX: writes the man page and the completions for bash and zsh.

They are made from what TRAPBOX prints for --help and `policy schema`, and so from its table of options.
"""

import json
import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

TEMPLATES = Path(__file__).parent
OPTION = re.compile(r"^  (?:-(\w), |    )?--([a-z-]+)(?: (\S+))?\s+(\S.*)$", re.MULTILINE)
HEADING = re.compile(r"^([A-Z][\w ]*):$", re.MULTILINE)
# What completes a value or an operand, by the name that the help gives it.
COMPLETERS = {
    "FILE": "files",
    "CEILING": "files",
    "PATH": "files",
    "SRC": "files",
    "DST": "files",
    "HOST[:GUEST]": "files",
    "DIR": "folders",
    "NAME": "sandboxes",
    "NAME:TAG": "snapshots",
    "NAME[:TAG]": "sandboxes",
    "TAG": "tags",
    "COMMAND": "programs",
    "PROGRAM": "programs",
}


@dataclass(frozen=True)
class Option:
    name: str
    letter: str | None = None
    value: str | None = None
    help: str = ""
    heading: str = field(default="", compare=False)

    @property
    def spellings(self) -> list[str]:
        return [f"-{self.letter}"] * bool(self.letter) + [f"--{self.name}"]


@dataclass
class Verb:
    name: str
    summary: str
    usages: list[str]
    about: str
    options: list[Option]

    @property
    def actions(self) -> list[str]:
        """The words that pick one of several usages, as in `policy check`."""
        return [usage.split()[1] for usage in self.usages] if len(self.usages) > 1 else []

    @property
    def operands(self) -> list[str]:
        """What completes each. One that may be repeated ends in +."""
        if self.actions:
            return [f"choice:{','.join(self.actions)}", "files+"]
        bare = re.sub(r"\[?--?[a-z][a-z-]*(?: [A-Z]\S*)?", "", self.usages[0])
        words = re.findall(r"([A-Z]+(?:\[:TAG\])?)(\.\.\.)?", bare)
        return [COMPLETERS[word] + "+" * bool(dots) for word, dots in words if word in COMPLETERS]


class Program:
    def __init__(self, command: tuple[str, ...]) -> None:
        self._command = command
        self.version = self._say("--version").split()[1]
        listed = re.findall(r"^  ([a-z]+) +(\S.*)$", self._say("--help"), re.MULTILINE)
        self.verbs = [self._read_verb(name, summary) for name, summary in listed]
        self.run_options = next(verb.options for verb in self.verbs if verb.name == "run")
        self._keys = json.loads(self._say("policy", "schema"))["properties"]
        for verb in self.verbs:
            self._add_options_in_usage(verb)

    def _say(self, *arguments: str) -> str:
        return subprocess.check_output([*self._command, *arguments], text=True)

    def _read_verb(self, name: str, summary: str) -> Verb:
        usage, _, rest = self._say(name, "--help").partition("\n\n")
        options = []
        for match in OPTION.finditer(rest):
            headings = HEADING.findall(rest[: match.start()])
            options.append(Option(match[2], match[1], match[3], match[4], headings[-1] if headings else ""))
        about = HEADING.sub("", OPTION.sub("", rest)).strip("\n")
        return Verb(name, summary, re.findall(r"trapbox (.*)", usage), about, options)

    def _add_options_in_usage(self, verb: Verb) -> None:
        usages = " ".join(verb.usages)
        if "[OPTION...]" in usages and not verb.options:
            verb.options += self.run_options
        for name, value in re.findall(r"--([a-z-]+)(?: ([A-Z]+))?", usages):
            if all(option.name != name for option in verb.options):
                verb.options.append(Option(name, value=value or None))

    def completer(self, option: Option) -> str:
        choices = self._keys.get(option.name, {}).get("enum") if option in self.run_options else None
        return f"choice:{','.join(choices)}" if choices else COMPLETERS.get(option.value or "", "nothing")


def roff(text: str) -> str:
    text = text.replace("\\", "\\e").replace("-", "\\-").replace("'", "\\(aq").replace("~", "\\(ti")
    text = re.sub(r"`([^`]*)`", r"\\fB\1\\fR", text)
    return re.sub(r"^\.", r"\\&.", text, flags=re.MULTILINE)


def man_option(option: Option) -> str:
    spellings = ", ".join(f"\\fB{roff(spelling)}\\fR" for spelling in option.spellings)
    value = f" \\fI{roff(option.value)}\\fR" if option.value else ""
    return f".TP\n{spellings}{value}\n{roff(option.help)}.\n"


def man_verb(verb: Verb, run_options: list[Option]) -> str:
    text = ".TP\n" + ".TQ\n".join(f"\\fBtrapbox {roff(usage)}\\fR\n" for usage in verb.usages)
    # Indented lines are a list of their own.
    about = re.sub(r"^  (\S+) +", r"\n`\1`: ", verb.about or f"{verb.summary}.", flags=re.MULTILINE)
    text += roff(about.strip("\n")).replace("\n\n", "\n.br\n") + "\n"
    own = [option for option in verb.options if option.help and option not in run_options]
    return text + (f".RS\n{''.join(map(man_option, own))}.RE\n" if own else "")


def man_fields(program: Program) -> dict[str, str]:
    options, heading = "", ""
    for option in program.run_options:
        options += f".SS {option.heading}\n" * (option.heading != heading) + man_option(option)
        heading = option.heading
    commands = "".join(man_verb(verb, program.run_options) for verb in program.verbs)
    return {"version": program.version, "commands": commands.rstrip(), "options": options.rstrip()}


def bash_fields(program: Program) -> dict[str, str]:
    cases = []
    for verb in program.verbs:
        flags = " ".join(
            f"[{spelling}]='{program.completer(option) if option.value else ''}'"
            for option in verb.options
            for spelling in option.spellings
        )
        operands = " ".join(f"'{operand}'" for operand in verb.operands)
        cases.append(f"    {verb.name}) operands=({operands}) flags=({flags}) ;;")
    return {"verbs": ",".join(verb.name for verb in program.verbs), "cases": "\n".join(cases)}


def zsh_action(completer: str) -> str:
    if completer.startswith("choice:"):
        return f"({completer.removeprefix('choice:').replace(',', ' ')})"
    return {"files": "_files", "folders": "_files -/", "programs": "_command_names -e", "nothing": " "}.get(
        completer, f"_trapbox_{completer}"
    )


def zsh_quoted(text: str) -> str:
    return "'" + text.replace("'", "'\\''") + "'"


def zsh_specs(program: Program, verb: Verb) -> list[str]:
    def escaped(text: str) -> str:
        return re.sub(r"([\[\]:\\])", r"\\\1", text)

    specs = []
    for option in verb.options:
        value = f":{escaped(option.value)}:{zsh_action(program.completer(option))}" if option.value else ""
        for spelling in option.spellings:
            joiner = "" if not value else "=" if spelling.startswith("--") else "+"
            specs.append(f"*{spelling}{joiner}[{escaped(option.help)}]{value}")
    for operand in verb.operands:
        if operand == "programs":
            specs += ["(-):command:_command_names -e", "*::argument:_normal"]
        else:
            specs.append(f"{'*' * operand.endswith('+')}:argument:{zsh_action(operand.rstrip('+'))}")
    return specs


def zsh_fields(program: Program) -> dict[str, str]:
    cases = []
    for verb in program.verbs:
        specs = " \\\n        ".join(map(zsh_quoted, ["--help[Show the help]", *zsh_specs(program, verb)]))
        cases.append(f"    {verb.name}) _arguments -S {specs} ;;")
    verbs = "\n".join(f"        {zsh_quoted(f'{verb.name}:{verb.summary}')}" for verb in program.verbs)
    return {"verbs": verbs, "cases": "\n".join(cases)}


class Blank(Template):
    delimiter = "@@"


def main(folder: str, *command: str) -> None:
    program = Program(command)
    for template, name, fields in (
        ("trapbox.1.in", "trapbox.1", man_fields),
        ("completion.bash.in", "trapbox.bash", bash_fields),
        ("completion.zsh.in", "_trapbox", zsh_fields),
    ):
        text = Blank((TEMPLATES / template).read_text(encoding="utf-8")).substitute(fields(program))
        Path(folder, name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
