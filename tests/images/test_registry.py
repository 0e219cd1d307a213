"""Pulling from the real docker-registry, with TLS and basic authentication."""

import platform
from pathlib import Path

import pytest

from cli.checks import output_of, plant
from images.layers import busybox, file, layer
from images.layouts import Layout
from images.platforms import OTHER, OWN
from images.registries import AUTH, RealRegistry, write_docker_config
from images.steps import image, inside, refused_pull, skopeo_copy, tool
from support import Box
from support.hosts import CONTAINER_USER

MUSL_LOADER = Path(f"/lib/ld-musl-{platform.machine()}.so.1")


@pytest.fixture(scope="module")
def pushed(real_registry: RealRegistry, tmp_path_factory: pytest.TempPathFactory) -> str:
    made = Layout(tmp_path_factory.mktemp("layout")).with_shell(
        file("which", "pushed\n"), Cmd=["cat", "/which"]
    )
    return real_registry.push(made.ref, "team/app:1")


def test_pull_and_run_on_each_host(any_box: Box, real_registry: RealRegistry, pushed: str) -> None:
    real_registry.log_in(any_box)
    result = any_box.run("--image", pushed)
    assert (output_of(result), result.stderr) == ("pushed\n", "")


def test_by_digest(box: Box, real_registry: RealRegistry, pushed: str) -> None:
    real_registry.log_in(box)
    digest = image(box, "pull", pushed)
    image(box, "rm", pushed)
    assert output_of(box.run("--image", f"{real_registry.host}/team/app@{digest}")) == "pushed\n"


def test_dockers_own_media_types(box: Box, real_registry: RealRegistry, layout: Layout) -> None:
    real_registry.log_in(box)
    native, foreign = layout.with_shell(file("which", "native")), layout.add(layer(file("which", "foreign")))
    index = layout.tag(layout.add_index(foreign.on(OTHER), native.on(OWN)))
    ref = real_registry.push(index, "both:latest", "--all", "--format", "v2s2")
    assert inside(box, ref, "cat /which") == "native"
    image(box, "save", ref, "-o", box.work / "saved.tar")
    skopeo_copy(f"oci-archive:{box.work}/saved.tar", f"oci:{box.work}/copy:1")


def test_trust_and_credentials_are_needed(box: Box, real_registry: RealRegistry, pushed: str) -> None:
    trusted = real_registry.certificate.trusted
    assert "needs credentials" in refused_pull(box, pushed, env=trusted)
    write_docker_config(box, auths={real_registry.host: {"username": "ann", "password": "canary"}})
    said = refused_pull(box, pushed, env=trusted)
    assert "401" in said
    assert "canary" not in said
    write_docker_config(box, auths={real_registry.host: {"auth": AUTH}})
    assert "SSL_CERT_FILE" in refused_pull(box, pushed)
    assert "team/app:2: HTTP status 404" in refused_pull(box, f"{real_registry.host}/team/app:2", env=trusted)
    image(box, "pull", pushed, env=trusted)


def test_a_musl_image_for_an_ordinary_user_in_a_container(make_box, real_registry, layout, scratch) -> None:
    box = make_box(CONTAINER_USER)
    source = """
        #include <pwd.h>
        #include <stdio.h>
        #include <unistd.h>
        int main(void) { return puts(getpwuid(getuid())->pw_name) < 0; }
    """
    plant(box, scratch, {"who.c": source})
    tool("musl-gcc", "-o", scratch / "who", scratch / "who.c")
    programs = {"bin/who": scratch / "who", str(MUSL_LOADER): MUSL_LOADER}
    top = layer(
        *(file(path, real.read_bytes(), mode=0o755) for path, real in programs.items()), packing="zstd"
    )
    ref = real_registry.push(layout.add(busybox(), top, User="ann").ref, "musl:1")
    real_registry.log_in(box)
    assert [inside(box, ref, "/bin/who", *user) for user in ((), ("--user", "root"))] == ["ann\n", "root\n"]
