"""Runs the code of "Tokens for pages" in docs/http-api.md, in a browser."""

import json
import re
from pathlib import Path

import pytest

from tests.streams.web.client import STOREFRONT_TOKEN, USER_TOKEN_SECRET, create_user_token

MANUAL = Path(__file__).parents[3] / "docs" / "http-api.md"


def read_code_block(language):
    [code] = re.findall(rf"```{language}\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)
    return code


@pytest.fixture
def open_shop(browser, cluster):
    script = read_code_block("js").replace("https://recs.shop.example", cluster.workers[0].url)
    with browser.new_context() as context:

        def open_page(origin):
            page = context.new_page()
            page.goto(origin)
            page.add_script_tag(content=script)
            return page

        yield open_page


def test_a_visitor_then_an_account_get_their_own_lists(
    open_shop, allowed_origin, cluster, storefront, monkeypatch
):
    page = open_shop(allowed_origin)
    assert page.evaluate("postEvent(null, {item: 'i7', time: 5})") == {"accepted": 1}
    cluster.wait_until_settled()
    visitor_list = page.evaluate("getList(null, {n: 3})")
    assert visitor_list == storefront.get_user_list(visitor_list["user"], n=3)
    assert visitor_list["as_of"] == 5

    monkeypatch.setenv("FOREBAY_USER_TOKEN_SECRET", USER_TOKEN_SECRET)
    exec(read_code_block("python"), server_code := {})
    account = {"user": "a/b", "token": server_code["create_user_token"]("a/b")}
    account_list = page.evaluate("(account) => getList(account, {})", account)
    assert account_list == storefront.get_user_list("a/b")
    assert page.evaluate("getList(null, {})")["user"] != visitor_list["user"]

    expired = json.dumps({"user": "expired", "token": create_user_token("expired", exp=1)})
    page.evaluate("(visitor) => { localStorage.forebayVisitor = visitor; }", expired)
    assert page.evaluate("getList(null, {})")["user"].startswith("visitor-")


def test_a_page_reads_why_the_storefront_token_is_refused(open_shop, allowed_origin):
    script = "(account) => getList(account, {}).catch((error) => error.message)"
    account = {"user": "u1", "token": STOREFRONT_TOKEN}
    assert "To upgrade" in open_shop(allowed_origin).evaluate(script, account)
    other_site = open_shop(allowed_origin.replace("127.0.0.1", "localhost"))
    assert other_site.evaluate(script, None) == "Failed to fetch"
