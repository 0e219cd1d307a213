"""OCI layouts, written by hand so that any part can be made wrong."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from images.layers import Entry, Layer, busybox, file, layer, tar_of
from images.platforms import OWN

Json = dict[str, Any]

MANIFEST = "application/vnd.oci.image.manifest.v1+json"
INDEX = "application/vnd.oci.image.index.v1+json"
CONFIG = "application/vnd.oci.image.config.v1+json"
LAYER = "application/vnd.oci.image.layer.v1.tar"
TAG = "org.opencontainers.image.ref.name"


def digest_of(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


@dataclass(frozen=True)
class Image:
    ref: str
    descriptor: Json
    manifest: Json

    @property
    def id(self) -> str:
        return self.descriptor["digest"]

    def on(self, architecture: str, system: str = "linux", **more: str) -> Json:
        """Its entry in an index of platforms."""
        return {**self.descriptor, "platform": {"os": system, "architecture": architecture, **more}}


class Layout:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.tags: dict[str, Json] = {}
        (path / "blobs/sha256").mkdir(parents=True)
        (path / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')

    def blob_path(self, descriptor: Json) -> Path:
        return self.path / "blobs" / descriptor["digest"].replace(":", "/")

    def add_blob(self, content: bytes | Json, media_type: str) -> Json:
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        descriptor = {"mediaType": media_type, "digest": digest_of(data), "size": len(data)}
        self.blob_path(descriptor).write_bytes(data)
        return descriptor

    def add_index(self, *entries: Json) -> Json:
        return self.add_blob({"schemaVersion": 2, "mediaType": INDEX, "manifests": entries}, INDEX)

    def tag(self, descriptor: Json, tag: str = "latest") -> str:
        """Gives the reference."""
        self.tags[tag] = descriptor
        entries = [{**each, "annotations": {TAG: name}} for name, each in self.tags.items()]
        (self.path / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": entries}))
        return f"oci:{self.path}:{tag}"

    def add(
        self,
        *layers: Layer,
        tag: str = "latest",
        edit_config: Callable[[Json], object] = id,
        edit_manifest: Callable[[Json], object] = id,
        **settings: Any,
    ) -> Image:
        """SETTINGS are Env, Cmd and the like. The edits are made before the digests are taken."""
        types = {each: LAYER if each.packing == "plain" else f"{LAYER}+{each.packing}" for each in layers}
        blobs = {each: self.add_blob(each.blob, kind) for each, kind in types.items()}
        diff_ids = {each: digest_of(each.tar) for each in types}
        rootfs = {"type": "layers", "diff_ids": [diff_ids[each] for each in layers]}
        config = {"os": "linux", "architecture": OWN, "config": settings, "rootfs": rootfs}
        edit_config(config)
        manifest = {
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": self.add_blob(config, CONFIG),
            "layers": [dict(blobs[each]) for each in layers],
        }
        edit_manifest(manifest)
        descriptor = self.add_blob(manifest, MANIFEST)
        return Image(self.tag(descriptor, tag), descriptor, manifest)

    def with_shell(self, *entries: Entry, **keywords: Any) -> Image:
        """ENTRIES as a layer over busybox."""
        return self.add(busybox(), layer(*entries), **keywords)

    def as_archive(self) -> bytes:
        paths = sorted(path for path in self.path.rglob("*") if path.is_file())
        return tar_of(file(str(path.relative_to(self.path)), path.read_bytes()) for path in paths)
