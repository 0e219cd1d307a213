"""parent.py PORT...: starts each child that stdin describes, then probes for itself, and prints it all."""

import json
import subprocess
import sys

from forger import Child, Refusal
from probe import places_with, probe


def run_child(plan, mark):
    command = ["/usr/bin/python3", "-IS", "/tools/probe.py", "/m", mark, *sys.argv[1:]]
    if isinstance(plan, str):
        try:
            return json.loads(Child(plan).run(*command))
        except Refusal as error:
            return {"refusal": str(error)}
    done = subprocess.run(["trapbox", "run", *plan, "--", *command], capture_output=True, text=True)
    if done.returncode == 125:
        return {"refusal": done.stderr}
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


children = [run_child(plan, f"child{index}.") for index, plan in enumerate(json.load(sys.stdin))]
for index, child in enumerate(children):
    child["changed"] = places_with(f"child{index}.", "/m")
own = probe("/m", "parent.", [int(port) for port in sys.argv[1:]])
own["changed"] = places_with("parent.", "/m")
print(json.dumps([own, children]))
