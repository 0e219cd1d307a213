"""One workspace, a family of sandboxes on it, and the steps that are mixed."""

import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress

from cli.checks import output_of
from overlay.mixed.calls import CHANGES, READS, Batch
from overlay.mixed.model import EITHER, State, Unsure
from overlay.mixed.review import Apply, check_diff, leaves
from overlay.mixed.sandbox import Bench, Killed, Sandbox
from overlay.mixed.trees import (
    IGNORED,
    Tree,
    ancestors,
    contrast,
    differing,
    files,
    is_folder,
    parent,
    related,
    scan,
    within,
)

STEPS: dict[str, float] = {
    "calls": 40,
    "host_edit": 22,
    "apply": 12,
    "diff": 3,
    "revert": 2,
    "snapshot": 3,
    "restore": 2,
    "remove_snapshot": 1,
    "fork": 1,
    "start": 6,
    "stop": 1,
    "kill": 2,
    "look": 1,
    "fetch": 2,
}
KILLED_STEPS: dict[str, float] = {
    "calls": 3,
    "apply": 8,
    "snapshot": 2,
    "restore": 2,
    "revert": 2,
    "remove_snapshot": 1,
    "fork": 1,
}
OTHER_KINDS = {"paths", "exclude", "since", "half_applied"}
KINDS = {*STEPS, *READS, *CHANGES, *OTHER_KINDS}
BATCHES = [(1, 1), (2, 1), (3, 0.7), (6, 0.5), (25, 0.7), (60, 0.1)]  # calls, and the share of changes
MOST_SANDBOXES = 3
MOST_SNAPSHOTS = 3


class World:
    def __init__(self, bench: Bench, skipped: set[str]) -> None:
        self.bench, self.box, self.dice, self.skipped = bench, bench.box, bench.dice, skipped
        self.steps, self.killed_steps = self.vary(STEPS), self.vary(KILLED_STEPS)
        self.reads, self.changes = self.vary(READS), self.vary(CHANGES)
        self.sandboxes: list[Sandbox] = []
        self.host, self.stamps = scan(self.box.work)
        output_of(self.box.native("git", "init", "-q", "--template="))
        (self.box.work / ".gitignore").write_text("".join(f"{name}\n" for name in IGNORED))
        for _ in range(30):
            self.add_on_host()
            self.rescan()
        bench.note(f"the host has {self.host}")
        self.current = Sandbox(bench, "k", State(dict(self.host), self.host))
        self.sandboxes.append(self.current)

    def vary(self, weights: dict[str, float]) -> dict[str, float]:
        """Each seed has a mix of its own."""
        factors = {kind: self.dice.choice([0.3, 1, 1, 2]) for kind in weights}
        return {kind: weight * factors[kind] for kind, weight in weights.items() if kind not in self.skipped}

    def run(self, steps: int, kills: int) -> None:
        counts = self.bench.counts
        self.current.succeed("run", "--keep", "k", "--ro", str(self.bench.guest), "true")
        while counts["steps"] < steps or (counts["kills"] < kills and "kill" in self.steps):
            if self.dice.chance(0.1):
                self.current = self.dice.choice(self.sandboxes)
            self.catch_up(self.current)
            kind = self.dice.weighted(self.steps) if counts["steps"] < steps else "kill"
            getattr(self, kind)(self.current)
        for sandbox in self.sandboxes:
            self.current = sandbox
            self.look(sandbox)
            for tag in sandbox.snapshots:
                self.restore(sandbox, tag=tag)

    def close(self) -> None:
        for sandbox in self.sandboxes:
            sandbox.disconnect()
            self.box.command("stop", sandbox.name)

    # Keeping the model right

    def rescan(self, author: Sandbox | None = None) -> Tree:
        """What has changed on the host may conflict for all but its AUTHOR."""
        host, stamps = scan(self.box.work)
        touched = differing(host, self.host) | {
            path for path in host if stamps[path] != self.stamps.get(path)
        }
        self.host, self.stamps = host, stamps
        for sandbox in self.sandboxes:
            for state in [*sandbox.snapshots.values()] + [sandbox.state] * (sandbox is not author):
                state.stale |= touched
        return host

    def catch_up(self, sandbox: Sandbox) -> None:
        """Looks only if it must, since to look is to read, and that would hide conflicts."""
        state = sandbox.state
        if state.host is not self.host:
            try:
                state.adopt(self.host, state.foresee(self.host))
            except Unsure:
                self.look(sandbox)

    def look(self, sandbox: Sandbox, *states: State) -> None:
        """The sandbox must be in one of STATES, or by default in its own."""
        found = sandbox.look()
        states = states or (sandbox.state,)
        views = [state.foresee(self.host, found) for state in states]
        right = [state for state, view in zip(states, views, strict=True) if view == found]
        assert right, f"{sandbox.name} shows" + "\nor else".join(contrast(found, view) for view in views)
        for state in right:
            state.adopt(self.host, dict(found))
        sandbox.state = right.pop()
        for state in right:
            sandbox.state.blur(state)
        sandbox.state.read_all()

    def check_view_is_unchanged(self, sandbox: Sandbox) -> None:
        found = sandbox.look()
        view = sandbox.state.view
        assert found == view, f"apply changed what {sandbox.name} shows:" + contrast(found, view)
        sandbox.state.read_all()

    # The guest

    def calls(self, sandbox: Sandbox) -> None:
        """Long batches mostly read, so that much of the tree stays the host's."""
        if sandbox.client and not sandbox.state.held and self.dice.chance(0.2):
            sandbox.end_command()
        size, changing = self.dice.choice(BATCHES)
        batch = Batch(sandbox.state, self.dice, bool(sandbox.client))
        while len(batch.calls) < size and not batch.is_over:
            getattr(batch, self.dice.weighted(self.changes if self.dice.chance(changing) else self.reads))()
        self.send(sandbox, batch)

    def send(self, sandbox: Sandbox, batch: Batch) -> None:
        answers = sandbox.ask([call for call, _ in batch.calls])
        for (call, expected), answer in zip(batch.calls, answers, strict=True):
            self.bench.step(f"{sandbox.name}: {call} -> {answer.strip()}")
            assert answer == expected, f"{call} gave '{answer}', but expected '{expected}'"
        if batch.unsure:
            found = sandbox.look()
            for path, node in batch.unsure.items():
                if found.get(path) == node:
                    sandbox.state.put_by_other_name(path, node)
            self.look(sandbox)
        self.catch_up(sandbox)

    def change_until_killed(self, sandbox: Sandbox, count: int) -> None:
        for _ in range(count):
            before = sandbox.state.copy()
            batch = Batch(sandbox.state, self.dice, True)
            batch.stages = [before]
            getattr(batch, self.dice.weighted(self.changes))()
            if batch.unsure:
                sandbox.state = before
                continue
            try:
                self.send(sandbox, batch)
            except Killed:
                self.bench.note(f"unanswered: {[call for call, _ in batch.calls]}")
                for stage in batch.stages:
                    stage.release(orderly=False)
                    stage.known |= sandbox.state.known
                    for path in sandbox.state.marks:  # it may have got as far as a copy
                        stage.mark(path, stage.marks.get(path, EITHER))
                self.look(sandbox, *batch.stages)
            if not sandbox.doomed:
                return

    def fetch(self, sandbox: Sandbox) -> None:
        """Reads a file through the protocol, which may count as the guest's read."""
        state = sandbox.state
        if sandbox.client and (paths := files(state.view)):
            path = self.dice.choice(paths)
            self.bench.step(f"{sandbox.name}: read_file {path}")
            assert sandbox.client.read(path).decode() == state.view[path].data
            state.known.add(state.view[path].data)
            state.last_read.pop(path, None)

    # The host

    def write_on_host(self, path: str, mode: str) -> str:
        with open(self.box.work / path, mode) as file:
            file.write(token := self.dice.token("h"))
        # A person's two edits never fall within one tick of the kernel's clock.
        os.utime(self.box.work / path, ns=(time.time_ns(),) * 2)
        return token

    def add_on_host(self) -> str | None:
        path = self.dice.place(self.host)
        if path in self.host:
            return None
        if self.dice.chance(0.35):
            (self.box.work / path).mkdir()
            return f"mkdir {path}"
        return f"create {path} {self.write_on_host(path, 'x')}"

    def change_on_host(self, path: str) -> str:
        kind = self.dice.weighted({"overwrite": 3, "append": 2, "replace": 3, "unlink": 1, "remove": 0.3})
        if kind == "remove" and parent(path):
            shutil.rmtree(self.box.work / parent(path))
            return f"rm -r {parent(path)}"
        if kind in ("remove", "unlink"):
            (self.box.work / path).unlink()
            return f"unlink {path}"
        if kind == "replace":
            token = self.write_on_host("draft", "x")
            (self.box.work / "draft").rename(self.box.work / path)
        else:
            token = self.write_on_host(path, "a" if kind == "append" else "w")
        return f"{kind} {path} {token}"

    def host_edit(self, _: Sandbox) -> None:
        paths = files(self.host)
        changes = paths and self.dice.chance(0.7)
        if text := self.change_on_host(self.dice.choice(paths)) if changes else self.add_on_host():
            self.bench.step(f"host: {text}")
            self.rescan()

    # The verbs. With LETHAL, or on a doomed supervisor, they may be killed.

    def start(self, sandbox: Sandbox) -> None:
        if not sandbox.client:
            sandbox.start("--io", self.dice.choice(["direct", "direct", "proxied"]))

    def stop(self, sandbox: Sandbox) -> None:
        sandbox.stop()

    def kill(self, sandbox: Sandbox) -> None:
        kind = self.dice.weighted(self.killed_steps)
        step: Callable[..., None] = getattr(self, kind)
        if kind == "calls" and sandbox.client and self.dice.chance(0.3):
            sandbox.kill()
        elif kind == "fork" or (kind != "calls" and self.dice.chance(0.5)):
            if self.dice.chance(0.8):
                sandbox.stop()
                self.catch_up(sandbox)
            step(sandbox, lethal=True)
            return
        else:
            sandbox.stop()
            self.catch_up(sandbox)
            with suppress(Killed):
                sandbox.start_doomed()
                self.change_until_killed(sandbox, 40 if kind == "calls" else 3)
            if sandbox.doomed and kind != "calls":
                step(sandbox)
        self.look(sandbox)

    def diff(self, sandbox: Sandbox) -> None:
        old, everything = self.host, self.dice.chance(0.6)
        options = ["--all"] * everything
        if sandbox.snapshots and "since" not in self.skipped and self.dice.chance(0.5):
            tag = self.dice.choice(list(sandbox.snapshots))
            with suppress(Unsure):
                old = sandbox.snapshots[tag].foresee(self.host)
                options, everything = ["--all", "--since", tag], True
        output = sandbox.succeed("diff", sandbox.name, "--json", *options)
        check_diff(output, self.box.work, old, sandbox.state, everything)

    def apply(self, sandbox: Sandbox, lethal: bool = False) -> None:
        plan = Apply(sandbox.state, self.dice, self.skipped)
        command = ("apply", sandbox.name, *plan.arguments)
        result = sandbox.verb(*command, lethal=lethal)
        was_killed = result is None
        while result is None:
            self.check_view_is_unchanged(sandbox)
            plan.check_nothing_lost(self.rescan(sandbox))
            if plan.is_half_done(self.host) and "half_applied" not in self.skipped:
                removal = self.bench.command("rm", sandbox.name)
                assert removal and removal.returncode == 125, "rm took a sandbox that was half applied"
            result = sandbox.verb(*command, lethal=self.dice.chance(0.3))
        assert result.returncode in (0, 125), result.stderr
        stamps = self.stamps
        after = self.rescan(sandbox)
        # If the killed one had finished, its paths name no change any more.
        if result.returncode and not (was_killed and plan.paths and after != plan.before):
            plan.check_refusal(after)
            assert self.stamps == stamps or was_killed, "a refused apply touched the host's files"
            sandbox.state.applied(after, set(), everything=False)
            self.bench.counts["refusals"] += 1
        else:
            plan.check_success(after)
            sandbox.state.applied(after, plan.required, plan.takes_everything)
            self.bench.counts["applies"] += 1
        if self.dice.chance(0.7):
            self.check_view_is_unchanged(sandbox)

    def close_writer(self, sandbox: Sandbox) -> None:
        if sandbox.state.held and sandbox.doomed:
            sandbox.kill()
            self.look(sandbox)
        elif sandbox.state.held:
            batch = Batch(sandbox.state, self.dice, True)
            batch.release()
            self.send(sandbox, batch)

    def change_state(self, sandbox: Sandbox, new: State, *command: str, lethal: bool) -> bool:
        """Whether the command ran to its end."""
        if result := sandbox.verb(*command, lethal=lethal):
            output_of(result)
        self.look(sandbox, new, *[sandbox.state] * (result is None))
        return result is not None

    def revert(self, sandbox: Sandbox, lethal: bool = False) -> None:
        self.close_writer(sandbox)
        state = sandbox.state

        def is_in_both(folder: str) -> bool:
            return not folder or (state.is_in_place(folder) and is_folder(state.view.get(folder)))

        changed = {
            top for path in leaves(differing(state.view, self.host)) for top in (path, *ancestors(path))
        }
        if not (choices := sorted(path for path in changed if is_in_both(parent(path)))):
            return
        paths = sorted(set(self.dice.choices(choices, k=self.dice.randint(1, 2))))
        new = state.copy()
        for path in paths:
            new.revert(path)
        if not self.change_state(sandbox, new, "revert", sandbox.name, *paths, lethal=lethal):
            return
        for path in paths:
            old = state.came_from.get(path)
            if old and old in self.host and is_in_both(parent(old)) and not related(old, state.stale):
                assert old in sandbox.state.view or within(old, paths), f"{old} did not come back from {path}"

    def tags(self, sandbox: Sandbox) -> list[str]:
        return sandbox.succeed("snapshots", sandbox.name).split()

    def snapshot(self, sandbox: Sandbox, lethal: bool = False) -> None:
        if len(sandbox.snapshots) >= MOST_SNAPSHOTS:
            self.remove_snapshot(sandbox, lethal)
            return
        tag = self.dice.token("s").rstrip(".")
        if result := sandbox.verb("snapshot", sandbox.name, tag, lethal=lethal):
            output_of(result)
        if result or tag in self.tags(sandbox):
            sandbox.snapshots[tag] = sandbox.state.snapshot()
        if not result:
            self.look(sandbox)

    def remove_snapshot(self, sandbox: Sandbox, lethal: bool = False) -> None:
        if not sandbox.snapshots:
            return
        tag = self.dice.choice(list(sandbox.snapshots))
        if result := sandbox.verb("rm", f"{sandbox.name}:{tag}", lethal=lethal):
            output_of(result)
        if result or tag not in self.tags(sandbox):
            del sandbox.snapshots[tag]
        self.look(sandbox)

    def restore(self, sandbox: Sandbox, lethal: bool = False, tag: str | None = None) -> None:
        if sandbox.snapshots:
            self.close_writer(sandbox)
            tag = tag or self.dice.choice(list(sandbox.snapshots))
            new = sandbox.snapshots[tag].copy()
            new.known |= sandbox.state.known
            new.is_half_applied |= (self.box.state / "sandboxes" / sandbox.name / "applying").exists()
            self.change_state(sandbox, new, "restore", sandbox.name, tag, lethal=lethal)

    def fork(self, origin: Sandbox, lethal: bool = False) -> None:
        if not origin.snapshots:
            return
        tag = self.dice.choice(list(origin.snapshots))
        fork = Sandbox(self.bench, self.dice.token("k").rstrip("."), origin.snapshots[tag].copy())
        source = ("--from", f"{origin.name}:{tag}")
        self.sandboxes.append(fork)
        if not lethal and "start" in self.steps and self.dice.chance(0.5):
            fork.start(*source)
        elif result := self.bench.command("run", "--keep", fork.name, *source, "true", lethal=lethal):
            output_of(result)
        elif not (self.box.state / "sandboxes" / fork.name).exists():
            self.sandboxes.pop()
            return
        if len(self.sandboxes) > MOST_SANDBOXES:
            gone = self.dice.choice(self.sandboxes[:-1])
            gone.stop()
            gone.succeed("rm", gone.name)
            self.sandboxes.remove(gone)
        self.current = fork
        self.look(fork)
