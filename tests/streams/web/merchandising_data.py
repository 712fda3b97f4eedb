"""Items with attributes, and placements for them, added to the shared cluster."""

import json

import pytest

from tests.streams.web.client import ADMIN_TOKEN, Client

CATEGORY = "Pantry"
ATTRIBUTES = {
    f"jar{n}": {"cost": 10 + n, "markup": (n + 1) / 16, "depots": [f"d{n % 2}"]} for n in range(12)
}
ATTRIBUTES["jar0"]["organic"] = False
PLACEMENTS = {
    "pantry": {"category": [CATEGORY], "fields": ["cost", "organic"], "n": 12},
    "pantry-depot": {"filter": "ARRAY_CONTAINS(depots, :depot) AND markup < :limit", "n": 12},
    "pantry-markup": {"category": [CATEGORY], "boost": "1 + markup", "fields": ["cost"]},
    "pantry-cost": {"category": [CATEGORY], "boost": "cost", "fields": ["cost"]},
}


@pytest.fixture(scope="package")
def pantry(cluster):
    cluster.send_items(
        {"item": item, "categories": [[CATEGORY, f"Row {n % 3}"]], "attributes": attributes}
        for n, (item, attributes) in enumerate(ATTRIBUTES.items())
    )
    cluster.send(
        {"user": f"cook{n}", "item": f"jar{n}", "type": "view", "time": 5} for n in range(12)
    )
    cluster.wait_until_settled()
    admin = Client(cluster.workers[0], ADMIN_TOKEN)
    for name, placement in PLACEMENTS.items():
        response = admin.send_request("PUT", f"/v1/placements/{name}", json.dumps(placement))
        assert response.status < 300, response.body
    cluster.wait_until_settled()
