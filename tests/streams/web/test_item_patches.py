import json
import time

from streams.web.handlers.items import MAX_PATCH_BODY_BYTES, MAX_PATCHES
from tests.pipeline.cluster import wait_until

VALID_PATCH = {"item": "unwritten", "attributes": {"patch_weight": 2}}
REJECTED_BODIES = [
    (VALID_PATCH, 400, "an array"),
    ('[{"item": "a", "attributes": {"price": NaN}}]', 400, "JSON"),
    ([VALID_PATCH, 7], 400, "patch 1: Expected `object`"),
    ([VALID_PATCH, {"available": False}], 400, "patch 1: `item`"),
    ([{"item": "a", "availble": False}], 400, "patch 0: 'availble' is not a field"),
    ([VALID_PATCH, {"item": "a", "attributes": {"patch_weight": "2"}}], 400, "patch 1: the attr"),
    ([{"item": "a"}] * (MAX_PATCHES + 1), 413, str(MAX_PATCHES)),
    ([{"item": "a", "title": "x" * MAX_PATCH_BODY_BYTES}], 413, str(MAX_PATCH_BODY_BYTES)),
]


def send_patches(client, body):
    return client.send_request(
        "PATCH", "/v1/items", body if isinstance(body, str) else json.dumps(body)
    )


def wait_for_attributes(clients, item_id, expected):
    def has_attributes(client):
        return client.send_get(f"/v1/items/{item_id}").body.get("attributes") == expected

    wait_until(lambda: all(map(has_attributes, clients)))


def test_patches_merge_with_an_entry_on_every_worker(cluster, admins, admin):
    attributes = {"patch_price": 24.5, "patch_brand": "Acme", "patch_adult": False}
    start_time = time.time()
    cluster.send_items([{"item": "patched", "available": False, "attributes": attributes}])
    wait_for_attributes(admins, "patched", attributes)
    stores = [f"s{index}" for index in range(500, 0, -1)]
    patches = [
        {"item": "patched", "attributes": {"Patch_Stores": stores, "patch_price": 1}},
        {"item": "patched", "attributes": {"patch_brand": None, "patch_price": 20}},
    ]
    assert send_patches(admin, patches)[::2] == (202, {"accepted": 2})
    assert [json.loads(v) for _, v in cluster.read_messages("item-updates")[-2:]] == patches
    expected = {"patch_price": 20, "patch_adult": False, "patch_stores": stores}
    wait_for_attributes(admins, "patched", expected)
    item = admin.get("/v1/items/patched")
    assert not item["available"] and start_time - 1 < item["added_time"] < time.time()

    response = send_patches(admin, [{"item": "other", "attributes": {"patch_price": "20"}}])
    assert response.status == 400 and "but number in 1 other item" in response.body["error"]
    cluster.produce(cluster.connection.get_topic("items"), [("patched", None)])
    wait_for_attributes(admins, "patched", None)


def test_a_rejected_request_writes_no_patch(cluster, admin, storefront):
    before = cluster.read_messages("item-updates")
    for body, status, expected_text in REJECTED_BODIES:
        response = send_patches(admin, body)
        assert response.status == status and expected_text in response.body["error"], response.body
    assert send_patches(storefront, [VALID_PATCH]).status == 403
    assert cluster.read_messages("item-updates") == before
