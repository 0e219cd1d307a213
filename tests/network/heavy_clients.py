"""--secret with the clients that are slow to build or start. ./dev test network runs these."""

import json
import os
import subprocess
from pathlib import Path

from cli.checks import path_with, plant
from network.api import Api
from network.test_clients import GREETING
from network.test_secrets import Keyed, check_client
from support import Box

JAVA = """
public class Get {
    public static void main(String[] arguments) throws Exception {
        var connection = java.net.URI.create(System.getenv("URL") + "/greeting").toURL().openConnection();
        connection.setRequestProperty("Authorization", System.getenv("KEY"));
        System.out.println(new String(connection.getInputStream().readAllBytes()));
    }
}
"""
PACKAGE = """
[package]
name = "app"
version = "1.0.0"
[dependencies]
greeter = { version = "1", registry = "test" }
"""


def test_go(box: Box, api: Api, keyed: Keyed) -> None:
    source = Path(__file__).with_name("client.go")
    subprocess.run(
        ["go", "build", "-o", box.work / "get", source], env=os.environ | {"CGO_ENABLED": "0"}, check=True
    )
    assert check_client(box, api, keyed, f"./get https://ann:$KEY@{api.site}/greeting").startswith(GREETING)


def test_java(box: Box, api: Api, keyed: Keyed) -> None:
    plant(box, box.work, {"Get.java": JAVA})
    script = "java -Xmx64m -XX:TieredStopAtLevel=1 Get.java 2>&1; keytool -list -cacerts -storepass changeit"
    printed = check_client(box, api, keyed | path_with("java"), script)
    assert printed.startswith(GREETING)
    assert printed.count("trustedCertEntry") > printed.count("\ntrapbox-") == 1


def test_cargo(box: Box, api: Api, keyed: Keyed) -> None:
    entry = {"name": "greeter", "vers": "1.2.3", "deps": [], "cksum": "0" * 64, "features": {}}
    settings = {"dl": f"{api.url}/crates", "auth-required": True}
    plant(box, api.folder, {"config.json": json.dumps(settings), "gr/ee/greeter": json.dumps(entry)})
    plant(box, box.work, {"Cargo.toml": PACKAGE, "src/lib.rs": ""})
    script = """
        export CARGO_REGISTRIES_TEST_INDEX=sparse+$URL/ CARGO_REGISTRIES_TEST_TOKEN=$KEY CARGO_HOME=/tmp/cargo
        CARGO_REGISTRY_GLOBAL_CREDENTIAL_PROVIDERS=cargo:token cargo generate-lockfile; cat Cargo.lock"""
    toolchain = Path(subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip())
    environment = keyed | {"PATH": f"{toolchain}/bin:/usr/bin:/bin"}
    mounts = [] if toolchain.is_relative_to("/usr") else ["--ro", toolchain]
    assert 'version = "1.2.3"' in check_client(box, api, environment, script, *mounts)
