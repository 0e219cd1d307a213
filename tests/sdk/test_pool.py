import asyncio
import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.waiting import wait_until
from trapbox import AsyncPool, Pool, SandboxEnded, StartError, TrapboxError


def live_sandboxes(box):
    return len(list(box.state.glob("runs/*")))


def test_each_sandbox_is_clean_and_has_its_modules():
    probe = "import os, sys; seen = 'decimal' in sys.modules, 'dirt' in dir(), os.path.exists('/tmp/dirt')\n"
    with Pool(2, preload=["decimal"]) as pool:
        for _ in range(4):
            with pool.sandbox() as sandbox:
                done = sandbox.run_code(probe + "dirt = open('/tmp/dirt', 'w'); seen")
                assert done.text == "(True, False, False)"
        assert pool.run_code("6 * 7").text == "42"
        wait_until(lambda: pool.warm == 2)


def test_threads_are_used_again(monkeypatch):
    started, start = [], threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda thread: (started.append(thread), start(thread)))
    with Pool(1, preload=None) as pool:
        for _ in range(20):
            pool.take().close()
    assert len(started) < 10


def test_the_budget_counts_warm_and_lent_sandboxes(box):
    with Pool(4, preload=None, memory="100M", memory_budget="250M") as pool, ThreadPoolExecutor() as threads:
        first, second = pool.take(), pool.take()
        with pytest.raises(TimeoutError):
            pool.take(timeout=0.3)
        assert live_sandboxes(box) == 2
        waiting = threads.submit(pool.take)
        first.close()
        third = waiting.result(60)
        del second  # a sandbox that is dropped makes room too
        gc.collect()
        assert pool.take(60).alive and third.alive


def test_demand_above_the_size_is_met():
    with Pool(1, preload=None) as pool:
        held = [pool.take(60) for _ in range(4)]
        assert len({sandbox.status().pid for sandbox in held}) == 4


def test_closing_ends_lent_sandboxes_and_wakes_takers(box):
    pool = Pool(1, preload=None, memory="100M", memory_budget="100M")
    lent = pool.take()
    with ThreadPoolExecutor() as threads:
        waiting = [threads.submit(pool.take) for _ in range(3)]
        pool.close()
        for taker in waiting:
            assert isinstance(taker.exception(60), TrapboxError)
    with pytest.raises(SandboxEnded):
        lent.commands.run("true")
    assert live_sandboxes(box) == 0


def test_a_dropped_pool_ends_only_its_warm_sandboxes(box):
    lent = Pool(3, preload=None).take()
    gc.collect()
    wait_until(lambda: live_sandboxes(box) == 1)
    with lent:
        assert lent.commands.run("true").ok


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"preload": ["no_such_module"]}, "no_such_module"),
        ({"memroy": "1G"}, "memory"),
        ({"memory_budget": "100M"}, "memory_budget"),
        ({"memory": "unlimited", "memory_budget": "1G"}, "memory_budget"),
        ({"keep": "shared"}, "keep"),
        ({"size": 0}, "size"),
    ],
)
def test_a_pool_that_cannot_work_fails_at_once(box, options, words):
    with pytest.raises((StartError, ValueError), match=words):
        Pool(**options)
    assert live_sandboxes(box) == 0


def test_a_later_failure_reaches_a_taker_and_the_pool_recovers(scratch):
    data = scratch / "data"
    data.mkdir()
    with Pool(1, preload=None, ro=[f"{data}:/data"]) as pool:
        data.rmdir()
        with pool.take(60), pytest.raises(StartError, match="No such file"):
            pool.take(60)
        wait_until(lambda: pool.warm == 1)  # the next failure
        data.mkdir()
        with pytest.raises(StartError):
            pool.take(60)
        assert pool.take(60).commands.run("ls /data").ok


def test_the_async_pool():
    async def main():
        async with AsyncPool(2, memory="100M", memory_budget="200M") as pool:
            async with pool.sandbox() as sandbox:
                assert (await sandbox.commands.run("echo hi")).stdout == "hi\n"
            return await asyncio.gather(*(pool.run_code(f"{n} ** 2") for n in range(5)))

    assert [done.text for done in asyncio.run(main())] == ["0", "1", "4", "9", "16"]


def test_a_policy_file_cannot_make_a_pool_reuse_files(box):
    (box.work / "policy.yaml").write_text("keep: shared")
    with pytest.raises(StartError, match="cannot use keep"):
        Pool(1, policy="policy.yaml", preload=None)
