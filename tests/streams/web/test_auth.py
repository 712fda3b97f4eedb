import socket
from base64 import b64encode
from urllib.parse import urlsplit

import pytest
from aiohttp.test_utils import make_mocked_request

from streams.config.web import WebConfig
from streams.serving.caller import Role
from streams.serving.errors import ApiError
from streams.web.auth import Authorizer
from streams.web.user_tokens import UserTokenCodec
from tests.streams.web.client import (
    ADMIN_TOKEN,
    STOREFRONT_TOKEN,
    USER_TOKEN_SECRET,
    Client,
    create_user_token,
)
from tests.streams.web.fixture_data import ORIGIN

PUBLIC_PATHS = {"/healthz", "/readyz"}
PAGE_PATHS = {"/v1/users/u1/recommendations", "/v1/items/i1/similar", "/v1/recommendations"}
STOREFRONT_PATHS = {*PAGE_PATHS, "/openapi.json"}
FAUST_PATHS = ["/table/", "/table/users/", "/table/users/u1/", "/router/", "/graph/"]


@pytest.mark.usefixtures("pantry")
def test_each_token_authorizes_only_its_own_routes(admins):
    routes = [path for path, operations in admins[0].schema["paths"].items() if "get" in operations]
    paths = [path.format(user="u1", item="i1", name="pantry") for path in routes]
    tokens = None, ADMIN_TOKEN[:-1], STOREFRONT_TOKEN, ADMIN_TOKEN, create_user_token("u1")
    for admin in admins:
        clients = [Client(admin.worker, token) for token in tokens]
        for path in (*paths, "/openapi.json", "/", "/static/main.js", *FAUST_PATHS):
            expected = [401, 401, 200 if path in STOREFRONT_PATHS else 403, 200]
            expected[3] = 404 if path in FAUST_PATHS else 200
            expected.append(200 if path in PAGE_PATHS else 403)
            if path in PUBLIC_PATHS:
                expected = [200] * 5
            responses = [client.send_get(path) for client in clients]
            assert [response.status for response in responses] == expected, path
            bodies = str([response.body for response in responses])
            assert ADMIN_TOKEN not in bodies and STOREFRONT_TOKEN not in bodies
        assert clients[0].post_events({"user": "u1", "item": "i1"}).status == 401


def test_only_the_admin_changes_items_and_placements(admin):
    for token in (STOREFRONT_TOKEN, create_user_token("u1")):
        for method, path in (
            ("PATCH", "/v1/items"),
            ("PUT", "/v1/placements/default"),
            ("DELETE", "/v1/placements/default"),
        ):
            assert Client(admin.worker, token).send_request(method, path, "{}").status == 403


def test_basic_authentication_accepts_the_token_as_the_password(admin):
    anonymous = Client(admin.worker)
    challenges = anonymous.send_get("/").headers.get_all("WWW-Authenticate")
    assert any("Basic" in challenge for challenge in challenges)
    statuses = {f"me:{ADMIN_TOKEN}": 200, f":{STOREFRONT_TOKEN}": 403, f"{ADMIN_TOKEN}:": 401}
    for credentials, status in statuses.items():
        header = {"Authorization": f"Basic {b64encode(credentials.encode()).decode()}"}
        assert anonymous.send_get("/", headers=header).status == status
    for malformed in ("Basic é", "Basic =a", "Bearer", "Bearer é"):
        assert anonymous.send_get("/", headers={"Authorization": malformed}).status == 401


def test_a_request_that_cannot_be_parsed_is_not_logged(admin):
    address = urlsplit(admin.worker.url)
    with socket.create_connection((address.hostname, address.port)) as connection:
        connection.sendall(
            f"GET / HTTP/1.1\r\nAuthorization: Bearer {ADMIN_TOKEN}\0\r\n\r\n".encode()
        )
        assert b" 400 " in connection.recv(100)
    assert admin.get("/healthz") and ADMIN_TOKEN not in admin.worker.log


def test_only_the_routes_for_pages_allow_cross_origin_requests(admin):
    page = Client(admin.worker, headers={"Origin": ORIGIN})
    for path in ("/v1/events", "/v1/visitors", "/v1/recommendations"):
        status, headers, _ = page.send_request("OPTIONS", path)
        assert (status, headers["Access-Control-Allow-Origin"]) == (204, ORIGIN)
        assert "Authorization" in headers["Access-Control-Allow-Headers"]
    for path in ("/v1/users/u1", "/v1/placements", "/openapi.json"):
        for method in ("OPTIONS", "GET"):
            status, headers, _ = page.send_request(method, path)
            assert status == 401 and "Access-Control-Allow-Origin" not in headers


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": ORIGIN},
        {"Origin": "https://other.example"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
    ],
    ids=str,
)
def test_a_server_token_is_refused_from_the_page_of_another_site(admin, storefront, headers):
    for client in (admin, storefront):
        for response in (
            client.send_get("/v1/users/u1/recommendations", headers=headers),
            client.post_events([], **headers),
        ):
            assert response.status == 403 and "--user-token-secret" in response.body["error"]


def test_the_web_view_opens_from_a_link_but_no_page_may_use_the_storefront_token(admin, storefront):
    link_headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    for headers in (link_headers, {"Sec-Fetch-Site": "same-origin", "Origin": ORIGIN}):
        assert admin.send_get("/", headers=headers).status == 200
        assert storefront.send_get("/v1/recommendations", headers=headers).status == 403


@pytest.mark.parametrize(("secret", "expected_status"), [(None, 200), (USER_TOKEN_SECRET, 401)])
def test_without_tokens_an_allowed_origin_is_a_storefront_until_a_secret_is_set(
    secret, expected_status
):
    config = WebConfig(allow_origin=(ORIGIN,), user_token_secret=secret)
    authorizer = Authorizer(config, UserTokenCodec(config, "id"))

    def get_status(required_role, **headers):
        request = make_mocked_request("GET", "/", {"Host": "localhost"} | headers)
        try:
            authorizer.authorize_request(request, required_role)
        except ApiError as error:
            return error.status
        return 200

    assert get_status(Role.PAGE, Origin=ORIGIN) == expected_status
    assert get_status(Role.ADMIN, Origin=ORIGIN) in (401, 403)
    assert get_status(Role.ADMIN) == get_status(Role.VISITOR, Origin=ORIGIN) == 200


@pytest.mark.parametrize("origin", ["https://other.example", "null", "http://127.0.0.1:1"])
def test_any_other_origin_is_rejected_with_or_without_tokens(admin, tokenless_client, origin):
    for client in (admin, tokenless_client):
        for response in (
            client.post_events([], Origin=origin),
            client.send_get("/v1/recommendations", headers={"Origin": origin}),
        ):
            assert response.status == 403 and "Access-Control-Allow-Origin" not in response.headers
        assert client.post_events([], Origin=client.worker.url).status == 202


def test_without_tokens_only_loopback_host_headers_are_accepted(tokenless_client, admin):
    def get_status(client, host, path="/v1/users"):
        return client.send_get(path, headers={"Host": host}).status

    for host in ("localhost:6066", "LOCALHOST", "127.0.0.1", "[::1]:80"):
        assert get_status(tokenless_client, host) == 200
    for host in ("rebound.example:6066", "127.0.0.1.example", "localhost.example", "[", ""):
        assert get_status(tokenless_client, host) == 403
    assert get_status(tokenless_client, "probe.example", "/readyz") == 200
    assert get_status(admin, "forebay.example") == 200


def test_pages_have_a_security_policy_and_paths_cannot_leave_the_static_directory(tokenless_client):
    policy = tokenless_client.send_get("/").headers["Content-Security-Policy"]
    assert "default-src 'self'" in policy and "frame-ancestors 'none'" in policy
    assert tokenless_client.send_get("/v1/recommendations").headers["Cache-Control"] == "no-store"
    for path in ("/static/../config.py", "/static/%2E%2E%2Fconfig.py", "/static/", "/static/%00"):
        assert tokenless_client.send_get(path).status in (403, 404)
