def test_seed_clock_and_strace_are_options_of_a_sandbox(start, box):
    def outputs(**options):
        with start(seed=2**63, clock="2030-01-01T00:00:00Z", **options) as sandbox:
            return [
                sandbox.commands.run("od -An -N8 -tx8 /dev/urandom; date -u +%F").stdout.split()
                for _ in range(2)
            ]

    first, second = outputs()
    assert first[0] != second[0]
    assert first[1] == second[1] == "2030-01-01"
    assert outputs(strace=box.home / "trace") == [first, second]
    assert (box.home / "trace").read_text().count('"/dev/urandom", O_RDONLY) = ') == 2
