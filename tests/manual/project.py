"""The reader's machine, as the examples imagine it. An example that needs another file adds it here."""

import shutil

from cli.checks import SYSTEM_PATH, output_of, plant
from images.layers import busybox, folder, layer, symlink
from images.layouts import Layout
from support import CHECKOUT, Box
from support.waiting import wait_until

FILES = {
    ".gitignore": "node_modules\n",
    "Makefile": "all test:\n\t@echo made\n",
    "a.out": "#!/bin/sh\ncat\n",
    "big.txt": "x\n",
    "ceiling.yaml": "ro: [/data]\ntimeout: 1h\n",
    "input": "1 2\n",
    "install.sh": "#!/bin/sh\n",
    "job.py": "print('done')\n",
    "job.yaml": "timeout: 10m\n",
    "out/old": "",
    "package.json": "{}\n",
    "setup.sh": "#!/bin/sh\necho done >configured\n",
    "solution.py": "print(42)\n",
    "tools/fetch.yaml": "rw: [/data/raw]\nallow-net: ['*.example.org']\ntimeout: 1m\n",
    "tools/test.yaml": "timeout: 1m\n",
    "upgrade.sh": "#!/bin/sh\necho [] >package.json; cp a.out migrate.sh\n"
    "mkdir node_modules; cd node_modules; touch $(seq 12)\n",
}
# They take the place of programs that would reach another machine.
STAND_INS = {
    "docker": '#!/bin/sh\nwhile [ "$1" != trapbox ]; do shift; done; exec "$@"\n',
    "ssh": '#!/bin/sh\nshift; exec sh -c "$*"\n',
    "kubectl": '#!/bin/sh\nwhile [ "$1" != -- ]; do shift; done; shift; exec "$@"\n',
    "mmdebstrap": '#!/bin/sh\nfor last; do :; done; exec tar -cf "$last" -C "${0%/*}/../image" .\n',
}
HELLO = {
    "DEBIAN/control": "Package: hello\nVersion: 2.10-3\nArchitecture: all\n"
    "Maintainer: N <n@example.org>\nDescription: Greets\n",
    "usr/bin/hello": "#!/bin/sh\necho Hello\n",
}


class Project:
    """The box's working folder, which starts empty, and what the examples expect around it."""

    def __init__(self, box: Box) -> None:
        self.box = box
        self.places = {
            "/data": box.folder("data"),
            "/home/ann/app": box.work,
            "/home/ann": box.home,
            "/opt/trapbox": box.binary,
        }
        plant(box, box.home, {".local/bin/my-agent": "#!/bin/sh\n"})
        self.library = box.folder("library")
        programs = plant(box, box.folder("programs"), STAND_INS)
        self.environment = {
            "PATH": f"{programs}:{box.binary.parent}:{box.home}/.local/bin:{SYSTEM_PATH}",
            "PYTHONPATH": f"{CHECKOUT / 'python'}:{self.library}",
            "PYTHONDONTWRITEBYTECODE": "1",
            "HTTPS_PROXY": "http://127.0.0.1:1",  # so that no image can be pulled
            "MODEL_API_KEY": "the-key-of-the-readers-model",
            "GIT_TOKEN": "the-token-of-the-readers-git-host",
        }

    def fill(self) -> None:
        """Makes it a git repository with the files that the reference takes for granted."""
        plant(self.box, self.box.work, {name: self.localize(text) for name, text in FILES.items()})
        output_of(self.box.native("git", "init", "-q"))

    def save(self, name: str, text: str) -> None:
        folder = self.box.home if name.startswith("~/") else self.box.work
        plant(self.box, folder, {name.removeprefix("~/"): self.localize(text)})

    def localize(self, text: str) -> str:
        """Moves the absolute paths that examples name into the test's own folders."""
        for shown, real in self.places.items():
            text = text.replace(shown, str(real))
        return text

    def prepare_for(self, text: str) -> None:
        """Makes what is too slow to make for every example."""
        if "mmdebstrap" in text:
            self._make_image()
        if "alpine:3.20" in text and not (self.box.state / "images").exists():
            self._stand_in_for_alpine()
        if "control_pb2" in text:
            source = CHECKOUT / "proto"
            output_of(self.box.native("protoc", "-I", source, "--python_out", self.library, "control.proto"))

    def stop_sandboxes(self) -> None:
        for socket in self.box.state.glob("sandboxes/*/control"):
            self.box.command("stop", socket.parent.name)
        wait_until(lambda: not list(self.box.state.glob("runs/*")))

    def _stand_in_for_alpine(self) -> None:
        box = self.box
        image = Layout(box.folder("layouts") / "alpine").add(
            busybox(), layer(folder("srv"), symlink("bin/patch", "busybox"))
        )
        output_of(box.run("--no-workspace", "--image", image.ref, "--keep", "alpine", "--", "true"))
        output_of(box.command("image", "commit", "alpine", "alpine:3.20"))
        output_of(box.command("rm", "alpine"))

    def _make_image(self) -> None:
        box = self.box
        image = plant(box, box.folder("image"), {"var/lib/dpkg/status": "", "var/lib/dpkg/info/format": ""})
        (image / "bin").mkdir()
        shutil.copy("/bin/busybox", image / "bin")
        for name in ("sh", "dpkg"):
            (image / "bin" / name).symlink_to("busybox")
        tree = plant(box, box.folder("hello"), HELLO)
        output_of(box.native("dpkg-deb", "-Zgzip", "--build", tree, "hello.deb"))
