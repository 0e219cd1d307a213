"""Tokens, Docker's config.json and its helpers, and who gets to see a credential."""

import json
from urllib.parse import parse_qs, urlsplit

import pytest

from cli.checks import SYSTEM_PATH, plant
from images.layers import file, layer
from images.layouts import Image, Layout
from images.registries import (
    AUTH,
    BASIC,
    PASSWORD,
    SECOND_LOOPBACK,
    USER,
    MockRegistry,
    Request,
    write_docker_config,
)
from images.steps import image, inside, refused_pull
from support import Box


@pytest.fixture(autouse=True)
def made(layout: Layout) -> Image:
    return layout.add(layer(file("a")))


@pytest.fixture
def issuer(serve, layout: Layout, mock: MockRegistry) -> MockRegistry:
    """A token service. `mock` takes only the last token that it has given."""
    service = serve(MockRegistry(layout, None))
    service.intercept = lambda request: request.reply(200, {"token": f"t{len(service.requests)}"})

    def ask_for_token(request: Request) -> None:
        if request.authorization != f"Bearer t{len(service.requests)}":
            challenge = (
                f'Bearer realm="{service.url}/token?own=1",service="a, b",scope="repository:team/app:pull"'
            )
            request.reply(401, WWW_Authenticate=challenge)

    mock.intercept = ask_for_token
    return service


def ask_for_password(request: Request) -> None:
    if request.authorization != BASIC:
        request.reply(401, WWW_Authenticate='Basic realm="tests"')


def with_helper(box: Box, answer: str) -> dict[str, str]:
    """Gives the environment that finds the helper "own"."""
    script = f'#!/bin/sh\necho "$1 $(cat)" >>"$HOME/asked"\n{answer}\n'
    return {"PATH": f"{plant(box, box.folder('bin'), {'docker-credential-own': script})}:{SYSTEM_PATH}"}


def test_an_anonymous_token_serves_the_whole_pull(box: Box, mock, issuer, made: Image) -> None:
    assert image(box, "pull", mock.ref) == made.id
    (request,) = issuer.requests
    query = {"own": ["1"], "service": ["a, b"], "scope": ["repository:team/app:pull"]}
    assert (parse_qs(urlsplit(request.path).query), request.authorization) == (query, None)


def test_a_password_buys_a_token(box: Box, mock, issuer) -> None:
    write_docker_config(box, auths={mock.host: {"auth": AUTH}})
    issuer.intercept = lambda request: request.reply(200, {"access_token": "t1"})
    image(box, "pull", mock.ref)
    assert [each.authorization for each in issuer.requests] == [BASIC]
    assert {each.authorization for each in mock.requests} == {None, "Bearer t1"}


def test_an_identity_token_buys_one_too(box: Box, mock, issuer) -> None:
    write_docker_config(box, auths={mock.host: {"identitytoken": "a&b=c"}})
    image(box, "pull", mock.ref)
    form = parse_qs(issuer.requests[0].form)
    assert (form["grant_type"], form["refresh_token"]) == (["refresh_token"], ["a&b=c"])


def test_a_token_that_expires_is_renewed(box: Box, mock, issuer, made: Image) -> None:
    check = mock.intercept

    def expire_after_use(request: Request) -> None:
        check(request)
        if not request.is_answered:
            issuer.requests.append(request)

    mock.intercept = expire_after_use
    assert image(box, "pull", mock.ref) == made.id


@pytest.mark.parametrize(
    ("status", "body", "words"),
    [
        (401, {"details": "wrong password"}, "wrong password"),
        (200, {}, "no token"),
        (200, b"<html>", "no token"),
        (200, {"token": "t1\r\nX-Added: 1"}, "no token"),
        (200, {"token": "wrong"}, "401"),
    ],
)
def test_a_token_service_that_fails(box: Box, mock, issuer, status: int, body, words: str) -> None:
    issuer.intercept = lambda request: request.reply(status, body)
    assert words in refused_pull(box, mock.ref)


@pytest.mark.parametrize("key", ["{}", "https://{}", "http://{}/v2/"])
def test_keys_of_auths(box: Box, mock: MockRegistry, key: str) -> None:
    mock.intercept = ask_for_password
    write_docker_config(box, auths={key.format(mock.host): {"username": USER, "password": PASSWORD}})
    image(box, "pull", mock.ref)


def test_another_registrys_password_is_not_sent(box: Box, mock: MockRegistry) -> None:
    mock.intercept = ask_for_password
    others = ("127.0.0.1", f"{mock.host}0", f"{SECOND_LOOPBACK}:{mock.port}", "https://index.docker.io/v1/")
    write_docker_config(box, auths={other: {"auth": AUTH} for other in others})
    assert "needs credentials" in refused_pull(box, mock.ref)
    assert {each.authorization for each in mock.requests} == {None}


def test_docker_config_names_the_folder_and_a_byte_order_mark_is_fine(box: Box, mock: MockRegistry) -> None:
    mock.intercept = ask_for_password
    text = "\ufeff" + json.dumps({"auths": {mock.host: {"auth": AUTH}}})
    image(box, "pull", mock.ref, env={"DOCKER_CONFIG": str(plant(box, box.work, {"config.json": text}))})


def test_a_broken_config_is_named_and_not_quoted(box: Box, mock: MockRegistry) -> None:
    plant(box, box.home, {".docker/config.json": '{"auths": canary}'})
    image(box, "pull", mock.ref)
    mock.intercept = ask_for_password
    said = refused_pull(box, mock.ref)
    assert "config.json:1" in said
    assert "canary" not in said


@pytest.mark.parametrize("is_for_all", [True, False], ids=["credsStore", "credHelpers"])
def test_a_credential_helper(box: Box, mock: MockRegistry, is_for_all: bool) -> None:
    mock.intercept = ask_for_password
    environment = with_helper(box, f"echo '{json.dumps({'Username': USER, 'Secret': PASSWORD})}'")
    chosen = (
        {"credsStore": "own"} if is_for_all else {"credsStore": "other", "credHelpers": {mock.host: "own"}}
    )
    write_docker_config(box, **chosen)
    image(box, "pull", mock.ref, env=environment)
    assert (box.home / "asked").read_text() == f"get {mock.host}\n"


def test_a_helper_may_give_an_identity_token(box: Box, mock, issuer) -> None:
    write_docker_config(box, credsStore="own")
    image(box, "pull", mock.ref, env=with_helper(box, """echo '{"Username": "<token>", "Secret": "s"}'"""))
    assert parse_qs(issuer.requests[0].form)["refresh_token"] == ["s"]


@pytest.mark.parametrize("name", ["own", "missing"])
def test_a_failing_helper_matters_only_to_a_private_image(box: Box, mock, issuer, name: str) -> None:
    environment = with_helper(box, "echo credentials not found; exit 1")
    write_docker_config(box, credsStore=name)
    image(box, "pull", mock.ref, env=environment)
    mock.intercept = ask_for_password
    assert f"docker-credential-{name}" in refused_pull(box, mock.ref, env=environment)


@pytest.mark.parametrize("where", ["port", "host", "name"])
def test_a_redirect_carries_no_credential_elsewhere(box: Box, serve, layout, mock, made, where: str) -> None:
    store = serve(MockRegistry(layout, None, SECOND_LOOPBACK if where == "host" else "127.0.0.1"))
    url = f"http://localhost:{mock.port}" if where == "name" else store.url

    def redirect(request: Request) -> None:
        if request.path.startswith("/v2/"):
            ask_for_password(request)
            request.is_answered or request.reply(307, Location=f"{url}/store{request.path}?signed=1")

    mock.intercept = redirect
    write_docker_config(box, auths={host: {"auth": AUTH} for host in (mock.host, store.host)})
    assert image(box, "pull", mock.ref) == made.id
    moved = [each for each in (*mock.requests, *store.requests) if each.path.startswith("/store")]
    assert [each.authorization for each in moved] == [None] * 3


def test_a_redirect_within_the_registry_keeps_it(box: Box, mock: MockRegistry) -> None:
    def redirect(request: Request) -> None:
        ask_for_password(request)
        if not request.is_answered and request.path.startswith("/v2/"):
            request.reply(302, Location=f"/moved{request.path}")

    mock.intercept = redirect
    write_docker_config(box, auths={mock.host: {"auth": AUTH}})
    image(box, "pull", mock.ref)


def test_a_challenge_from_after_a_redirect_is_not_answered(box: Box, serve, layout, mock) -> None:
    store = serve(MockRegistry(layout, None))
    store.intercept = lambda request: request.reply(401, WWW_Authenticate=f'Bearer realm="{store.url}/token"')
    mock.intercept = lambda request: request.reply(307, Location=f"{store.url}/blob")
    write_docker_config(box, auths={mock.host: {"auth": AUTH}})
    assert "401" in refused_pull(box, mock.ref)
    assert [(each.path, each.authorization) for each in store.requests] == [("/blob", None)]


@pytest.mark.parametrize("stored", [{"auth": AUTH}, {"identitytoken": "canary"}], ids=["password", "token"])
def test_a_token_services_redirect_carries_none_either(box: Box, serve, layout, mock, issuer, stored) -> None:
    other = serve(MockRegistry(layout, None))
    issuer.intercept = lambda request: request.reply(307, Location=f"{other.url}/token")
    write_docker_config(box, auths={mock.host: stored})
    refused_pull(box, mock.ref)
    assert [(each.authorization, each.form) for each in other.requests] == [(None, "")]


def test_no_credential_is_stored_or_reaches_the_guest(box: Box, layout: Layout, mock: MockRegistry) -> None:
    layout.with_shell()
    mock.intercept = ask_for_password
    write_docker_config(box, auths={mock.host: {"auth": AUTH}})
    assert AUTH not in inside(box, mock.ref, f"env; test ! -e {box.home}/.docker", "--keep", "work")
    assert box.native("grep", "-rqF", "-e", AUTH, "-e", PASSWORD, box.state).returncode == 1
