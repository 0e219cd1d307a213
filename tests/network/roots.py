"""A small root folder with curl in it, and the same as an image."""

import hashlib
import io
import json
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

from images.platforms import OWN
from support import Box

BUNDLE = "etc/ssl/certs/ca-certificates.crt"
MEDIA = "application/vnd.oci.image"


def root_with_curl(box: Box, certificate: Path) -> Path:
    """It trusts only that certificate."""
    root = box.folder("root")
    libraries = re.findall(r"/\S+", subprocess.check_output(["ldd", "/usr/bin/curl"], text=True))
    files = {path[1:]: path for path in [*libraries, "/usr/bin/curl", "/bin/busybox"]} | {
        BUNDLE: str(certificate)
    }
    for name, source in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, root / name)
    for name in ("sh", "env", "cat", "ls", "grep"):
        (root / "bin" / name).symlink_to("busybox")
    return root


def layout_of(box: Box, root: Path) -> Path:
    layout = box.folder("layout")
    (layout / "blobs/sha256").mkdir(parents=True)

    def blob(kind: str, data: bytes) -> dict[str, object]:
        digest = hashlib.sha256(data).hexdigest()
        (layout / "blobs/sha256" / digest).write_bytes(data)
        return {"mediaType": f"{MEDIA}.{kind}", "digest": f"sha256:{digest}", "size": len(data)}

    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        archive.add(root, ".")
    layer = blob("layer.v1.tar", packed.getvalue())
    settings = {
        "architecture": OWN,
        "os": "linux",
        "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
    }
    manifest = {
        "schemaVersion": 2,
        "config": blob("config.v1+json", json.dumps(settings).encode()),
        "layers": [layer],
    }
    index = {"schemaVersion": 2, "manifests": [blob("manifest.v1+json", json.dumps(manifest).encode())]}
    (layout / "index.json").write_text(json.dumps(index))
    (layout / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    return layout
