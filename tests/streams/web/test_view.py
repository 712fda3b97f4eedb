"""The web view in headless Chromium, on an empty deployment and on a populated one."""

import json
import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from models.config import ENGINES
from tests.pipeline.cluster import wait_until
from tests.streams.web.browser import open_page
from tests.streams.web.client import ADMIN_TOKEN, STOREFRONT_TOKEN, get_item_ids
from tests.streams.web.fixture_data import MARKUP, SCRIPT, SPECIAL_IDS, UNAVAILABLE_ITEM


@pytest.fixture(scope="module")
def empty_page(browser, empty_cluster):
    with open_page(browser, empty_cluster.workers[0]) as page:
        yield page


@pytest.fixture(scope="module")
def page(browser, cluster):
    credentials = {"username": "", "password": ADMIN_TOKEN}
    with open_page(browser, cluster.workers[0], http_credentials=credentials) as page:
        yield page


def navigate_to(page, name, /, **parameters):
    page.goto("/#/none")
    expect(page.locator("h1")).to_have_text("There is no such page")
    page.goto(f"/#/{name}?{urlencode(parameters)}")
    expect(page.locator("h1")).not_to_have_text("There is no such page")
    return page.locator("main")


def get_card(page, title):
    return page.get_by_role("region", name=title)


@pytest.mark.parametrize(
    ("name", "parameters", "expected_text"),
    [
        ("", {}, "Nothing has been rejected"),
        ("users", {}, "No users here"),
        ("user", {"id": "u1"}, "no record of this user"),
        ("items", {}, "no items yet"),
        ("items", {"q": "tea"}, "No title or id matches"),
        ("item", {"id": "i1"}, "in no sample and not in the catalogue"),
        ("rdf", {}, "No user has a profile yet"),
        ("try", {}, "The shop is empty"),
    ],
)
def test_a_page_without_data_shows_its_empty_state(empty_page, name, parameters, expected_text):
    expect(navigate_to(empty_page, name, **parameters)).to_contain_text(expected_text)


def test_overview(page, cluster):
    navigate_to(page, "")
    expect(get_card(page, "Workers").locator("tbody tr")).to_have_count(2)
    expect(get_card(page, "Workers").locator(".partition")).to_have_count(4)
    expect(get_card(page, "Recent rejects")).to_contain_text(SCRIPT)
    cluster.send([{"user": "watched", "item": "i9", "time": 1}, {"user": "\n", "item": "i9"}])
    expect(get_card(page, "Recent rejects")).to_contain_text("bad_id")
    page.get_by_role("button", name="10 min").click()
    for title in ("Throughput", "Lag", "Event to list", "Share sampled"):
        expect(get_card(page, title).locator("path.line").first).to_be_attached()
    expect(get_card(page, "Faults")).to_have_count(0)
    expect(get_card(page, "Workers").get_by_text("up to date")).to_have_count(2)
    get_card(page, "Lag").get_by_role("img").press("ArrowLeft")
    expect(get_card(page, "Lag")).to_contain_text(re.compile(r"at \d\d:\d\d:\d\d"))


def test_paging_and_looking_up_users_by_keyboard(page, admin):
    navigate_to(page, "users")
    page.get_by_role("link", name="Partition 1").press("Enter")
    first = admin.get("/v1/users", partition=1)
    second = admin.get("/v1/users", partition=1, after=first["next"])
    for rows, next_link in ((first, "Next page"), (second, "Next partition")):
        expect(page.locator("td:first-child")).to_have_text([row["user"] for row in rows["users"]])
        page.get_by_role("link", name=next_link).press("Enter")
    expect(page.locator(".chip[aria-current]")).to_have_text("Partition 2")
    for name in (SPECIAL_IDS[0], SPECIAL_IDS[5]):
        page.keyboard.press("/")
        page.keyboard.type(name + "\n")
        expect(page.locator("h1")).to_have_text(name)
        expect(page.locator("h1")).to_be_focused()
        expect(get_card(page, "Recent items")).to_contain_text(f"Odd {name}")


def test_user_page(page, admin):
    navigate_to(page, "user", id="u6")
    expect(get_card(page, "Reservoir").locator("tbody tr")).to_have_count(8)
    expect(get_card(page, "Recent items").locator("tbody tr")).to_have_count(4)
    expect(get_card(page, "Taxonomy profile").get_by_role("link").first).to_contain_text("Aisle 0")
    nearest = admin.get("/v1/users/u6/neighbours")["neighbours"][0]["user"]
    expect(get_card(page, "RDF neighbours").get_by_role("link").first).to_have_text(nearest)
    expect(get_card(page, "Recommendations")).to_contain_text("because of")
    for engine in ENGINES:
        page.get_by_role("button", name=engine).click()
        titles = [
            e["title"] or e["item"] for e in admin.get_user_list("u6", engine=engine)["items"]
        ]
        expect(page.locator(".ranking .title")).to_have_text(titles)


def test_finding_an_item(page, admin):
    navigate_to(page, "items")
    page.get_by_role("navigation", name="Categories").get_by_text("Aisle 0").click()
    expect(page.locator(".chip[aria-current]")).to_have_text("Aisle 0")
    page.get_by_role("searchbox").fill("item 6")
    page.get_by_role("button", name="Search").click()
    expect(page.locator("tbody tr").first).to_contain_text("withdrawn")
    page.get_by_role("link", name="Item 6", exact=True).click()
    expect(get_card(page, "Categories")).to_contain_text("Aisle 0 › Shelf 0")
    top_item = get_item_ids(admin.get(f"/v1/items/{UNAVAILABLE_ITEM}/similar"))[0]
    expect(get_card(page, "Neighbours").locator("li").first).to_have_attribute(
        "data-item", top_item
    )


def test_rdf_page(page, admin):
    main = navigate_to(page, "rdf")
    references = admin.get("/v1/rdf")["reference_users"]
    expect(get_card(page, "Reference users").locator("tbody tr")).to_have_count(3)
    expect(main).to_contain_text(f"{references[0]['theta']:.3g}")


def test_the_try_page_sends_events_through_kafka(page, cluster, admin):
    navigate_to(page, "try")
    user_id, list_card = page.locator(".heading a").inner_text(), get_card(page, "Your list")
    expect(list_card.locator(".tag")).to_have_text(["popular"] * 10)
    page.get_by_role("searchbox").fill("item 11")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Buy: Item 11", exact=True).click()
    expect(list_card).to_contain_text("because of Item 11")
    cluster.wait_until_settled()
    assert cluster.read_lists()[user_id]["items"][0]["because"] == "i11"
    page.get_by_role("button", name="Forget me").click()
    expect(list_card).to_contain_text("Forgotten")
    assert admin.send_get(f"/v1/users/{user_id}").status == 404


def test_markup_stays_text_and_every_page_fits_a_phone(page):
    page.set_viewport_size({"width": 340, "height": 700})
    for name, parameters, expected_text in (
        ("", {}, SCRIPT),
        ("users", {"partition": 0}, "Partition 3"),
        ("user", {"id": MARKUP}, SCRIPT),
        ("user", {"id": SPECIAL_IDS[-1]}, SPECIAL_IDS[-1]),
        ("items", {"q": "<script>"}, SCRIPT),
        ("item", {"id": MARKUP}, SCRIPT),
        ("item", {"id": SCRIPT}, SCRIPT),
        ("rdf", {}, "ϑ"),
        ("try", {}, MARKUP),
    ):
        main = navigate_to(page, name, **parameters)
        expect(main).to_contain_text(expected_text)
        assert main.locator("script, img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 340, name
        assert ADMIN_TOKEN not in page.content() and STOREFRONT_TOKEN not in page.content()
    page.set_viewport_size({"width": 1280, "height": 720})


def test_a_page_retries_after_a_503(page):
    navigate_to(page, "items")
    page.route("**/v1/rdf", lambda route: route.fulfill(status=503, json={"error": "restoring"}))
    page.get_by_role("link", name="RDF index").click()
    expect(page.locator("#connection-warning")).to_have_text("Trying again: restoring.")
    page.unroute("**/v1/rdf")
    expect(page.locator("h1")).to_have_text("RDF index")
    expect(page.locator("#connection-warning")).to_be_hidden()


def test_the_overview_warns_of_any_failed_refresh_and_recovers(page):
    navigate_to(page, "")
    page.route("**/v1/status", lambda route: route.fulfill(status=500, json={"error": "broken"}))
    expect(page.locator("#connection-warning")).to_have_text("Trying again: broken.")
    page.unroute("**/v1/status")
    expect(page.locator("#connection-warning")).to_be_hidden()


def test_the_overview_names_unknown_types_as_text(page, admin):
    status = admin.get("/v1/status")
    for worker in status["workers"]:
        names = {"unknown_type_names": {SCRIPT: 3}, "unknown_types": 4}
        worker["counts"] |= names | {"outside_catalog": 5, "ignored": 6}
    page.route("**/v1/status", lambda route: route.fulfill(json=status))
    navigate_to(page, "")
    unusual = get_card(page, "Unusual events")
    expect(unusual.locator("td.number")).to_have_text(["10", "12", "6", "2"])
    expect(unusual).to_contain_text(SCRIPT)
    page.unroute("**/v1/status")


def test_editing_previewing_and_saving_a_placement(page, admin):
    first_id, second_id, *_ = original_ids = get_item_ids(admin.get_user_list("u6"))
    attributes = {"recalled": True, "image": "http://127.0.0.1:9/not-an-image-host.png"}
    admin.send_request(
        "PATCH", "/v1/items", json.dumps([{"item": first_id, "attributes": attributes}])
    )
    wait_until(lambda: "recalled" in admin.get("/v1/placements")["attributes"])
    navigate_to(page, "item", id=first_id)
    expect(get_card(page, "Attributes")).to_contain_text(attributes["image"])
    expect(page.locator("main img")).to_have_count(0)

    navigate_to(page, "placement")
    page.get_by_label("Name", exact=True).fill("edited")
    page.get_by_role("button", name="Save").press("Enter")
    expect(page.locator("h1")).to_have_text("edited")
    expect(page.get_by_role("button", name="recalled boolean")).to_be_visible()
    filter_input = page.get_by_label("Filter")
    filter_input.fill("NOT recaled")
    page.get_by_role("button", name="Save").press("Enter")
    expect(filter_input).to_have_accessible_description(re.compile("'recaled' at position 5"))
    assert filter_input.evaluate("input => [input.selectionStart, input.selectionEnd]") == [4, 11]

    filter_input.fill("COALESCE(recalled, FALSE) = :recalled")
    page.get_by_role("button", name="Add pin").press("Enter")
    page.keyboard.type(original_ids[-1])
    page.get_by_label("Start (local time)").fill("2020-01-02T03:04")
    navigate_to(page, "placement", name="edited")
    expect(get_card(page, "Rules")).to_contain_text("Unsaved changes")
    page.get_by_label("User id").fill("u6")
    page.get_by_label(":recalled").fill("false")
    page.keyboard.press("Enter")
    removed_row = get_card(page, "Removed").locator("li").first
    expect(removed_row).to_have_attribute("data-item", first_id)
    expect(removed_row).to_contain_text("COALESCE(recalled, FALSE)")
    expect(get_card(page, "Current").locator("li").first).to_have_attribute("data-item", first_id)
    expect(get_card(page, "Draft").locator("li").first).to_contain_text("pinned")
    query = {"placement": "edited", "param.recalled": "false"}
    assert get_item_ids(admin.get_user_list("u6", **query)) == original_ids

    page.get_by_role("button", name="Save").press("Enter")
    expect(get_card(page, "Rules").get_by_role("status")).to_have_text("Saved")
    assert get_item_ids(admin.get_user_list("u6", **query))[:2] == [original_ids[-1], second_id]

    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").press("Enter")
    expect(page.locator("h1")).to_have_text("Placements")
    assert admin.send_get("/v1/placements/edited").status == 404
    patch = {"item": first_id, "attributes": dict.fromkeys(attributes)}
    admin.send_request("PATCH", "/v1/items", json.dumps([patch]))
    wait_until(lambda: "recalled" not in admin.get("/v1/placements")["attributes"])
