"""TLS, the host's proxy, and plain HTTP for loopback only."""

import pytest

from images.layers import file, layer
from images.layouts import Image, Layout
from images.registries import AUTH, BASIC, NAME, Certificate, MockRegistry, write_docker_config
from images.steps import image, refused_pull
from network.guests import OWN_ADDRESS
from network.servers import LOOPBACK, ProxyHandler, Server
from support import Box


@pytest.fixture(autouse=True)
def made(layout: Layout) -> Image:
    return layout.add(layer(file("a")))


@pytest.fixture
def secure(serve, layout: Layout, authority: Certificate) -> MockRegistry:
    return serve(MockRegistry(layout, authority.context()))


@pytest.fixture
def proxy(serve) -> Server:
    return serve(Server(LOOPBACK, ProxyHandler))


@pytest.fixture
def by_proxy(proxy: Server, authority: Certificate) -> dict[str, str]:
    return {"HTTPS_PROXY": f"http://{LOOPBACK}:{proxy.port}", **authority.trusted}


@pytest.mark.parametrize(
    ("address", "host"), [(LOOPBACK, "localhost"), ("127.1.2.3", "127.1.2.3"), ("::1", "[::1]")]
)
def test_loopback_needs_no_tls_and_no_proxy(box: Box, serve, layout, proxy, by_proxy, address, host) -> None:
    try:
        plain = serve(MockRegistry(layout, None, address))
    except OSError:
        pytest.skip(f"this host has no {address}")
    image(box, "pull", f"{host}:{plain.port}/app", env=by_proxy)
    assert proxy.connections == 0


def test_an_untrusted_certificate_is_not_got_round(box: Box, secure: MockRegistry) -> None:
    assert "not trusted" in refused_pull(box, secure.ref)
    assert (secure.connections, secure.requests) == (1, [])


@pytest.mark.parametrize("variable", ["HTTPS_PROXY", "https_proxy"])
def test_through_a_proxy(box: Box, secure, proxy, authority: Certificate, made: Image, variable: str) -> None:
    url = f"http://ann:open%3Asesame@{LOOPBACK}:{proxy.port}"
    environment = {"HTTPS_PROXY": None, variable: url, **authority.trusted}
    host = f"{NAME}:{secure.port}" if variable.isupper() else f"{NAME.upper()}:{secure.port}"
    assert image(box, "pull", f"{host}/app", env=environment) == made.id
    assert {head.split()[1] for head in proxy.seen} == {host.lower()}
    assert all(f"Proxy-Authorization: {BASIC}" in head for head in proxy.seen)
    assert not any(each.headers["Proxy-Authorization"] for each in secure.requests)


def test_a_certificate_for_another_name(box: Box, secure: MockRegistry, by_proxy) -> None:
    assert "mismatch" in refused_pull(box, f"other.test:{secure.port}/app", env=by_proxy)
    assert secure.requests == []


def test_a_proxy_that_refuses(box: Box, secure: MockRegistry, by_proxy) -> None:
    assert "403 Forbidden" in refused_pull(box, f"blocked.test:{secure.port}/app", env=by_proxy)


def test_a_registry_elsewhere_must_speak_tls(box: Box, mock: MockRegistry, by_proxy) -> None:
    assert "loopback only" in refused_pull(box, f"{NAME}:{mock.port}/app", env=by_proxy)
    assert mock.requests == []


@pytest.mark.parametrize("host", [NAME, LOOPBACK])
@pytest.mark.parametrize("header", ["Location", "WWW_Authenticate"])
def test_a_registry_elsewhere_leads_to_no_plain_http(box: Box, secure, mock, by_proxy, host, header) -> None:
    url = f"http://{host}:{mock.port}/next"
    status, value = (307, url) if header == "Location" else (401, f'Bearer realm="{url}"')
    secure.intercept = lambda request: request.reply(status, **{header: value})
    write_docker_config(box, auths={f"{NAME}:{secure.port}": {"auth": AUTH}})
    assert "loopback only" in refused_pull(box, f"{NAME}:{secure.port}/app", env=by_proxy)
    assert mock.connections == 0


def test_no_proxy(internet, box: Box, serve, layout, authority: Certificate, proxy: Server, by_proxy) -> None:
    direct = serve(MockRegistry(layout, authority.context(), OWN_ADDRESS))
    image(box, "pull", direct.ref, env={**by_proxy, "NO_PROXY": f"other.test,{OWN_ADDRESS}"})
    assert proxy.connections == 0
