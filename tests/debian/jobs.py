"""Shell scripts that show an installed trapbox at work."""

MAIN_JOB = """
    job=$(mktemp -d ~/job.XXXX); cd "$job"; echo old >file; echo canary >.env; echo canary >~/private
    name=${job##*.}
    trapbox run --keep "k$name" -- sh -c 'echo new >file; cat .env ~/private 2>/dev/null; id -un'
    cat file; trapbox diff "k$name" | cut -c1; trapbox apply "k$name"; cat file
"""
MAIN_JOB_PRINTS = "sandbox\nold\nM\nnew\n"
PYTHON_JOB = """
    python -I - <<'END'
from trapbox import Sandbox
with Sandbox(memory="512M") as box:
    box.files.write("/tmp/a.py", "print(6 * 7)")
    tag = box.snapshot()
    box.files.remove("/tmp/a.py")
    box.restore(tag)
    print(box.commands.run("python3 /tmp/a.py").stdout.strip(), box.run_code("21 * 2").text)
END
"""
