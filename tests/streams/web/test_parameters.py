import random
from collections import defaultdict

import pytest

from tests.streams.web.client import quote_id

LIST_PATHS = ("/v1/users/u1/recommendations", "/v1/items/i1/similar", "/v1/recommendations")
INVALID_QUERIES = [
    *(f"n={value}" for value in ("0", "-1", "1001", "1.5", "ten", "", "9" * 400)),
    *(f"diversity={value}" for value in ("-0.1", "1.1", "nan", "inf", "much")),
    "n=1&n=2",
    "n=101&diversity=0.5",
    "engine=magic",
    "catgory=Books",
    "exclude=",
    "exclude=a%00b",
    "exclude=" + "x" * 257,
    "&".join(["exclude=x"] * 501),
    "user=%0A",
    *(f"offset={value}" for value in ("-1", "1000", "x", "95&diversity=0.5")),
    "placement=a&placement=b",
    "candidate=",
    "&".join(["candidate=x"] * 501),
    "&".join(["category=x"] * 101),
    "param=1",
    "param.=1",
    "param.a=1&param.a=2",
    "param.a=" + "x" * 1025,
    "n.a=1",
]


@pytest.mark.parametrize("query", INVALID_QUERIES, ids=lambda query: query[:24])
def test_an_invalid_list_parameter_is_named_in_the_error(storefronts, query):
    name = query.partition("=")[0]
    for client in storefronts:
        for path in LIST_PATHS:
            status, _, body = client.send_get(f"{path}?{query}")
            assert (status, body["parameter"]) == (400, name) and f"`{name}`" in body["error"]


@pytest.mark.parametrize(
    ("target", "name"),
    [
        ("/v1/users/%00/recommendations", "user"),
        (f"/v1/users/{'x' * 257}", "user"),
        ("/v1/items/a%0Ab/similar", "item"),
        ("/v1/recommendations?basket=maybe", "basket"),
        ("/v1/recommendations?" + "&".join(["item=x"] * 501), "item"),
        ("/v1/users?partition=4", "partition"),
        ("/v1/users?n=101", "n"),
        ("/v1/items?q=" + "x" * 257, "q"),
    ],
    ids=lambda value: value[:32],
)
def test_an_invalid_route_specific_parameter_is_named_in_the_error(admin, target, name):
    status, _, body = admin.send_get(target)
    assert (status, body["parameter"]) == (400, name)


def test_no_value_of_any_parameter_causes_an_internal_error(admin):
    rng = random.Random(0)
    texts = ["", " ", " > ", "1", "1e3", "null", "u1", "i7", "tpr", "true", "Aisle 0", "é/\n"]
    values = [*map(quote_id, texts), "%ff", "%ed%a0%80", "%"]
    for template, operations in admin.schema["paths"].items():
        parameters = operations.get("get", {}).get("parameters", [])
        for _ in range(8 * len(parameters)):
            path = template.format_map(defaultdict(lambda: rng.choice(values)))
            names = [p["name"] for p in parameters if p["in"] == "query" and rng.random() < 0.3]
            target = path + "?" + "&".join(f"{name}={rng.choice(values)}" for name in names)
            assert admin.send_get(target).status in (200, 400, 404), target
