"""What only the overlay records of a file: ACLs, birth times, and set-id bits that a write has cleared."""

import errno
import os

import pytest

from cli.checks import output_of, plant, shell
from overlay.steps import apply, keep, natively
from support import Box

ACCESS_ACL = "system.posix_acl_access"
# The owner may read and write, user 7 and the group may read, and others nothing.
ACL = "0200000001000600ffffffff020004000700000004000400ffffffff10000400ffffffff20000000ffffffff"


def python(code: str) -> str:
    return f"/usr/bin/python3 -ISc 'import os; {code}'"


SET_ACL = python(f'os.setxattr("f", "{ACCESS_ACL}", bytes.fromhex("{ACL}"))')
SHOW_ACL = python(f'print(os.getxattr("f", "{ACCESS_ACL}").hex())')


def assert_host_has_no_acl(box: Box) -> None:
    with pytest.raises(OSError, match=os.strerror(errno.ENODATA)):
        os.getxattr(box.work / "f", ACCESS_ACL)


def test_acl_is_kept_and_restored_but_only_its_mode_is_applied(box: Box) -> None:
    plant(box, box.work, {"f": "text\n"})
    keep(box, SET_ACL)
    output_of(box.command("snapshot", "k", "with-acl"))
    assert keep(box, f"{SHOW_ACL}; rm f") == f"{ACL}\n"
    output_of(box.command("restore", "k", "with-acl"))
    assert keep(box, SHOW_ACL) == f"{ACL}\n"
    apply(box)
    assert natively(box, "stat -c %a f") == "640\n"
    assert_host_has_no_acl(box)


def test_acl_is_refused_in_a_write_through_mount(box: Box) -> None:
    plant(box, box.work, {"f": "text\n"})
    assert os.strerror(errno.EOPNOTSUPP) in box.run("--rw", box.work, "--", "sh", "-c", SET_ACL).stderr
    assert_host_has_no_acl(box)


def test_birth_times_outlast_copy_up_and_the_run(box: Box) -> None:
    plant(box, box.work, {"old": "text\n"})
    on_host = natively(box, "stat -c %w old")
    births = keep(box, "echo more >>old; mv old moved; mkdir new; stat -c %w moved new")
    assert births.startswith(on_host)
    assert births.splitlines()[1] != "-"
    assert keep(box, "touch moved new; stat -c %w moved new") == births


def test_write_that_nobody_looked_at_has_cleared_set_id_bits_in_the_next_run(box: Box) -> None:
    keep(box, "echo 1 | tee written opened; chmod 6755 written opened; echo 2 >>written; : >>opened")
    assert keep(box, "stat -c %a written opened") == "755\n6755\n"


def test_write_clears_the_set_id_bits_of_a_host_file(box: Box) -> None:
    plant(box, box.work, {"f": "text\n"})
    (box.work / "f").chmod(0o4755)
    assert shell(box, ": >>f; stat -c %a f; echo more >>f; stat -c %a f") == "4755\n755\n"
