"""What a page can and cannot do with a user token."""

import json
import time

import jwt
import pytest

from streams.config.web import WebConfig
from streams.kafka.manifest import read_manifest
from streams.serving.errors import ApiError
from streams.web.user_tokens import UserTokenCodec
from tests.streams.web.client import (
    ADMIN_TOKEN,
    STOREFRONT_TOKEN,
    USER_TOKEN_KEY,
    USER_TOKEN_SECRET,
    Client,
    create_user_token,
    get_item_ids,
)
from tests.streams.web.fixture_data import ORIGIN, PURCHASED_ITEM

PAGE_HEADERS = {"Origin": ORIGIN, "Sec-Fetch-Site": "cross-site"}


@pytest.fixture
def create_pages(cluster):
    """Returns a client for each worker, so that one of them forwards a request for any user."""
    return lambda token: [Client(worker, token, PAGE_HEADERS) for worker in cluster.workers]


def test_a_token_opens_its_own_user_and_no_other(create_pages, storefront):
    for page in create_pages(create_user_token("fan")):
        for path in (
            "/v1/users/{}/recommendations",
            "/v1/items/i0/similar?user={}",
            "/v1/recommendations?user={}",
        ):
            assert page.get(path.format("fan")) == storefront.get(path.format("fan"))
            for other_user in ("u1", "Fan", "fan%20", "nobody"):
                response = page.send_get(path.format(other_user))
                assert (response.status, response.body["parameter"]) == (403, "user")
                assert response.headers["Access-Control-Allow-Origin"] == ORIGIN
        assert page.get("/v1/items/i0/similar") == storefront.get("/v1/items/i0/similar")
        assert page.send_get("/v1/users/fan").status == 403


def test_the_forwarding_header_cannot_select_another_user(cluster, create_pages, storefront):
    headers = {"Forebay-Forwarded": f"{read_manifest(cluster.connection).id};1;fan"}
    responses = [
        page.send_get("/v1/users/nobody/recommendations", headers=headers)
        for page in create_pages(create_user_token("nobody"))
    ]
    bodies = [response.body for response in responses if response.status != 503]
    assert bodies == [storefront.get_user_list("nobody")]


def test_a_token_posts_only_plain_events_of_its_own_user(cluster, create_pages):
    page, _ = create_pages(create_user_token(777))
    own_event = {"item": "i1", "type": "purchase", "time": 5}
    for event in (
        {"user": "u1", "item": "i1"},
        {"user": "u1", "type": "impression"},
        {"user": 777.0, "item": "i1"},
        {"type": "forget"},
        {"user": 777, "type": " FORGET ", "anonymous_id": "u1"},
        {"type": "Merge", "from": "u1"},
    ):
        assert page.post_events([own_event, event]).status == 403, event
    assert page.post_events([own_event | {"revenue": 9}, own_event | {"user": 777}]).status == 202
    written = [json.loads(v) for key, v in cluster.read_messages("interactions") if key == b"777"]
    assert written == [own_event | {"user": "777"}, own_event | {"user": 777}]


def test_a_merged_visitor_does_not_read_the_account(cluster, create_pages, admin, storefront):
    visitor = create_pages(None)[0].send_request("POST", "/v1/visitors").body
    user_id, pages = visitor["user"], create_pages(visitor["token"])
    assert pages[0].post_events({"item": "i7", "type": "view", "time": 4}).status == 202
    cluster.wait_until_settled()
    assert [page.get_user_list(user_id)["as_of"] for page in pages] == [4, 4]
    purchase = {"user": "member", "item": PURCHASED_ITEM, "type": "purchase", "time": 5}
    admin.post_events([purchase, {"user": "member", "type": "merge", "from": user_id}])
    cluster.wait_until_settled()
    assert storefront.get_user_list(user_id)["as_of"] == 5
    for page in pages:
        assert page.get_user_list(user_id) == storefront.get_user_list("nobody") | {"user": user_id}
        for path in ("/v1/items/i0/similar", "/v1/recommendations"):
            assert PURCHASED_ITEM in get_item_ids(page.get(path, user=user_id, n=1000))


@pytest.mark.usefixtures("pantry")
def test_a_page_names_placements_and_learns_no_unlisted_attribute(create_pages, storefront):
    for page in create_pages(create_user_token("u1")):
        for name in ("filter", "boost"):
            response = page.send_get("/v1/users/u1/recommendations", **{name: "markup > 0.5"})
            assert (response.status, response.body["parameter"]) == (403, name)
        for query in (
            {"placement": "pantry-depot", "param.depot": "d1", "param.limit": 0.5},
            {"placement": "pantry-cost"},
        ):
            assert page.get_user_list("u1", **query) == storefront.get_user_list("u1", **query)
        query = {"placement": "pantry-markup", "offset": 1, "n": 3}
        body = page.get_user_list("u1", **query)
        assert get_item_ids(body) == get_item_ids(storefront.get_user_list("u1", **query))
        assert [entry["score"] for entry in body["items"]] == [0.5, 0.333333, 0.25]


def test_a_visitor_needs_an_allowed_origin_or_a_server_token(cluster, storefront):
    def create_visitor(token=None, **headers):
        return Client(cluster.workers[0], token, headers).send_request("POST", "/v1/visitors")

    assert create_visitor().status == create_visitor(create_user_token("u1")).status == 401
    assert create_visitor(Origin="https://other.example").status == 403
    visitors = [create_visitor(Origin=ORIGIN).body, create_visitor(STOREFRONT_TOKEN).body]
    assert visitors[0]["user"] != visitors[1]["user"]
    for visitor in visitors:
        claims = jwt.decode(visitor["token"], USER_TOKEN_KEY)
        assert claims == {"sub": visitor["user"], "exp": visitor["expires"]}
        assert visitor["expires"] == pytest.approx(time.time() + 30 * 86_400, abs=600)


@pytest.mark.filterwarnings("ignore::jwt.warnings.InsecureKeyLengthWarning")
def test_an_invalid_token_is_a_401_that_names_the_cause(create_pages):
    claims = {"sub": "u1", "exp": time.time() + 600}
    for token, expected_text in (
        (create_user_token("u1", exp=time.time() - 1), "expired"),
        (jwt.encode(claims, jwt.Key.load(USER_TOKEN_SECRET + "x", "HS256")), "signature"),
        (jwt.encode(claims, jwt.Key.load(STOREFRONT_TOKEN, "HS256")), "signature"),
        (jwt.encode(claims, jwt.Key.load(USER_TOKEN_SECRET, "HS512")), "HS256"),
        (jwt.encode(claims, None, "none"), "HS256"),
        (jwt.encode({"sub": "u1"}, USER_TOKEN_KEY), "exp"),
        (jwt.encode({"exp": claims["exp"]}, USER_TOKEN_KEY), "sub"),
        (create_user_token(""), "sub"),
        (create_user_token(["u1"]), "sub"),
        (create_user_token("u1", exp=[1]), "exp"),
        (create_user_token("u1", exp=float("inf")), "exp"),
        ("a.é.c", "invalid user token"),
        (USER_TOKEN_SECRET, "POST /v1/visitors"),
    ):
        status, headers, body = create_pages(token)[0].send_get("/v1/recommendations")
        assert status == 401 and expected_text in body["error"], body
        assert headers.get_all("WWW-Authenticate") == ["Bearer"]


def test_without_a_secret_only_the_same_deployment_accepts_a_visitor():
    config = WebConfig(admin_token=ADMIN_TOKEN)
    visitor = UserTokenCodec(config, "deployment").create_visitor()
    token = visitor.token.encode()
    assert UserTokenCodec(config, "deployment").verify_token(token) == visitor.user
    for codec in (UserTokenCodec(config, "another"), UserTokenCodec(WebConfig(), "deployment")):
        with pytest.raises(ApiError, match="which is not set"):
            codec.verify_token(token)


def test_a_user_token_is_restricted_on_a_worker_without_tokens(tokenless_client):
    visitor = tokenless_client.send_request("POST", "/v1/visitors").body
    page = Client(tokenless_client.worker, visitor["token"])
    assert page.get_user_list(visitor["user"])["items"] == []
    assert page.send_get("/v1/users/u1/recommendations").status == 403
