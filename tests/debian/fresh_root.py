"""A Debian system to install trapbox in: a root made by mmdebstrap, entered in namespaces of its own."""

import subprocess
from pathlib import Path

USER = "ann"
# Not chroot, in which the kernel refuses user namespaces. The mounts and processes end with the command.
ENTER = """
    mount --bind "$1" "$1"; cd "$1"; shift
    mkdir -p dev; mount -t proc proc proc; mount --rbind /dev dev; mount --rbind /sys sys
    mount -t tmpfs tmpfs dev/shm
    pivot_root . mnt; cd /; umount -l mnt
    env -i PATH=/usr/sbin:/usr/bin LANG=C.UTF-8 "$@"
"""
NAMESPACES = ("unshare", "--mount", "--pid", "--ipc", "--fork", "--kill-child")


class FreshRoot:
    def __init__(self, archive: Path, folder: Path) -> None:
        self.folder = folder
        subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
        for name in ("resolv.conf", "hosts"):
            (folder / "etc" / name).unlink(missing_ok=True)
            (folder / "etc" / name).write_bytes(Path("/etc", name).read_bytes())
        (folder / "etc/sudoers.d" / USER).write_text(f"{USER} ALL=(ALL) NOPASSWD: ALL\n")
        self._enter("useradd", "--create-home", "--shell", "/bin/bash", USER)

    def bring(self, file: Path) -> str:
        """Copies a file in, and gives its path there."""
        copy = self.folder / "srv" / file.name
        copy.write_bytes(file.read_bytes())
        copy.chmod(0o755)
        return f"/srv/{file.name}"

    def shell(self, script: str, timeout: float = 1800) -> str:
        """The output of a script that the user runs in their home folder, and that has to succeed."""
        return self._enter("runuser", "--login", USER, "-c", f"set -e; {script}", timeout=timeout)

    def _enter(self, *command: str, timeout: float = 60) -> str:
        result = subprocess.run(
            [*NAMESPACES, "sh", "-ec", ENTER, "enter", self.folder, *command],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
            check=False,
        )
        assert result.returncode == 0, f"{result.stdout[-4000:]}\n{result.stderr[-4000:]}"
        return result.stdout
