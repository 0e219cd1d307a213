"""`./dev docs` makes this from supervisor/policy/options.c. Only type checkers read it."""

from __future__ import annotations

from typing import Literal, TypedDict

from ._settings import AnyPath, OneOrMore, Pairs, Seconds, Size


class PolicyKeywords(TypedDict, total=False):
    level: Literal["strict", "standard", "light", "minimal"] | None
    """LEVEL: Start from a preset: strict, standard, light or minimal."""
    ro: OneOrMore[AnyPath] | None
    """HOST[:GUEST]: Mount a folder or file read-only."""
    rw: OneOrMore[AnyPath] | None
    """HOST[:GUEST]: Mount it write-through: changes reach the host."""
    cow: OneOrMore[AnyPath] | None
    """HOST[:GUEST]: Mount it copy-on-write: changes stay in the sandbox."""
    tmp: OneOrMore[AnyPath] | None
    """GUEST: Mount an empty private folder."""
    workspace: AnyPath | bool | None
    """DIR: Use DIR as the workspace, not the repository around here."""
    no_workspace: bool | None
    """Mount no workspace, and start in an empty /work."""
    hide: OneOrMore[AnyPath] | None
    """GLOB: Make matching paths not exist (gitignore syntax)."""
    unhide: OneOrMore[AnyPath] | None
    """GLOB: Show paths that are hidden as secrets by default."""
    rootfs: AnyPath | None
    """DIR: Use DIR, copy-on-write, in place of the system folders."""
    image: str | None
    """REF: Use a container image: NAME[:TAG], oci:DIR, or an archive."""
    pull: Literal["missing", "always", "never"] | None
    """WHEN: Get the image when it is missing, always or never."""
    keep: str | None
    """NAME: Keep changes, $HOME and policy as NAME, or go on from them."""
    from_: str | None
    """NAME:TAG: Start from a snapshot of NAME's files, with its policy."""
    workdir: AnyPath | None
    """DIR: Start in this folder."""
    env: OneOrMore[str] | Pairs | None
    """NAME[=VALUE]: Set a variable, or pass yours in."""
    user: int | str | None
    """UID[:GID]: Run as this user, or an image's by name; 0 is a virtual root."""
    entrypoint: str | None
    """PROGRAM: Run this in place of the image's entrypoint."""
    nesting: Literal["on", "off"] | None
    """on|off: Whether it may start sandboxes of its own; off at strict."""
    allow_net: OneOrMore[str] | None
    """RULE: Allow HOST, *.DOMAIN, IP, CIDR or public, with [:PORT]."""
    deny_net: OneOrMore[str] | None
    """RULE: Deny these, whatever is allowed."""
    add_host: OneOrMore[str] | Pairs | None
    """NAME:IP: Pin a name to an address, as the host sees it."""
    dns: str | None
    """IP[:PORT]: Resolve allowed names with this server."""
    publish: OneOrMore[str] | None
    """[IP:]PORT:PORT: Forward a TCP port of the host to the guest; 0 picks one."""
    allow_socket: OneOrMore[AnyPath] | None
    """HOST[:GUEST]: Let it connect to this Unix socket of the host."""
    net_rate: int | str | None
    """N: Allow this many new connections a second."""
    secret: OneOrMore[str] | None
    """NAME@HOST[:PORT]: Give it a stand-in for $NAME that works only toward HOST."""
    allow_http: OneOrMore[str] | None
    """RULE: Let only such requests reach a host: 'METHOD HOST/GLOB'."""
    deny_http: OneOrMore[str] | None
    """RULE: Refuse such requests, whatever is allowed."""
    cpu_time: Seconds | None
    """TIME: End it when all its processes have used this much CPU."""
    memory: Size | None
    """SIZE: End it when they use more memory, as 512M or 2G."""
    disk: Size | None
    """SIZE: End it when it has stored more."""
    max_output: Size | None
    """SIZE: End it when it writes more to stdout and stderr."""
    cpus: int | str | None
    """N: Give it this many CPUs."""
    pids: int | str | None
    """N: Allow this many processes and threads at once."""
    files: int | str | None
    """N: Allow each process this many open files."""
    stack: Size | None
    """SIZE: Give each process a stack of this size."""
    idle_timeout: Seconds | None
    """TIME: End it when no client has used it for this long."""
    metadata: OneOrMore[str] | Pairs | None
    """NAME=VALUE: Label it, for ls --metadata to find it by."""
    rm: bool | None
    """Remove it, with all its changes, when it ends."""
    allow_exec: OneOrMore[AnyPath] | None
    """PROGRAM: If given, only these programs (names or globs) may run."""
    kill_on: OneOrMore[AnyPath] | None
    """WHAT: End the sandbox at GLOB, net:RULE or exec:PROGRAM."""
    ask: str | None
    """COMMAND: Put denied connections and programs to COMMAND on the host."""
    audit: AnyPath | None
    """FILE: Append events to FILE as JSON lines."""
    report: AnyPath | None
    """FILE: Write one JSON object about the run at its end."""
    quiet: bool | None
    """Print no hints on stderr."""
    strace: AnyPath | None
    """FILE: Write each system call to FILE; this slows the command."""
    seed: int | str | None
    """N: Give the same random bytes on each run."""
    clock: str | None
    """TIME: Start the clock at TIME, such as 2030-01-01T00:00:00Z."""
    io: Literal["direct", "proxied"] | None
    """MODE: direct, or proxied: the guest holds no file of the host."""
    trap: Literal["notify", "ptrace"] | None
    """HOW: notify, or the slower ptrace; by default notify if it works here."""
    no_fast_path: bool | None
    """Answer no call inside the guest: let every one trap."""
    stats: bool | None
    """Count the calls and time the traps; this slows the command."""
    trap_also: OneOrMore[str] | None
    """SYSCALL: Trap a call that would pass, to measure a bare trap."""
