"""The pipeline, compared with a slow definition that filters and reorders a complete ranking."""

from collections import Counter
from datetime import UTC, datetime

import numpy as np
import pytest

from models.candidates import popular
from models.interactions.user_interactions import UserInteractions
from models.placement import Pin, Placement
from models.query import SOURCES, Query
from models.ranking import list_builder
from models.rules import item_pools
from tests.models.engine_fixture import NOW, EngineFixture, generate_catalog, generate_events

FILTERS = {
    None: lambda item, context: True,
    "price < 50": lambda item, context: item.get("price", 50) < 50,
    "price > 96": lambda item, context: item.get("price", 0) > 96,
    "ARRAY_CONTAINS(tags, :tag)": lambda item, context: "t1" in item["tags"],
    "brand = context_item.brand": lambda item, context: (
        item.get("brand", 0) == context.get("brand")
    ),
}
BOOSTS = {
    "CASE WHEN brand = 'b1' THEN 4 END": lambda item: 4 if item.get("brand") == "b1" else 1,
    "CASE WHEN price > 96 THEN 1e9 END": lambda item: 1e9 if item.get("price", 0) > 96 else 1,
    "price - 30": lambda item: item.get("price", 31) - 30,
}
CAPS = [{}, {"brand": 1}, {"brand": 4, "tags": 5}, {"category": 3}, {"Price": 1}, {"tags": 1}]
ENGINES = ["blend", "ibcf", "tpr", "popular"]
USER_IDS = ["unknown", *(f"u{index}" for index in range(17))]


def choose(rng, values):
    return list(values)[rng.integers(len(values))]


def randomize_item(rng, item):
    attributes = {"tags": tuple(f"t{tag}" for tag in rng.permutation(9)[: rng.integers(1, 3)])}
    if rng.random() < 0.9:
        attributes["price"] = int(rng.integers(100))
    if rng.random() < 0.99:
        attributes["brand"] = f"b{int(6 * rng.random() ** 3)}"
    added_time = float(NOW - rng.integers(10**6))
    return item._replace(attributes=attributes, available=rng.random() < 0.9, added_time=added_time)


class Shop(EngineFixture):
    def __init__(self, seed, interned_ids=()):
        super().__init__(interned_ids=interned_ids)
        self.rng, self.items = np.random.default_rng(seed), generate_catalog(category_size=170)
        self.update_items(len(self.items))
        self.add_events(generate_events(self.rng, 1500, category_size=140)).refresh_fully()

    def update_items(self, count):
        item_ids = self.rng.permutation(list(self.items))[:count].tolist()
        changes = {item_id: randomize_item(self.rng, self.items[item_id]) for item_id in item_ids}
        self.items |= changes
        self.engine.set_items(changes)

    def rank_all_ids(self, query):
        lists = self.rank(query)
        return [lists.get_item_ids(row, query, self.vocabulary) for row in range(len(lists.items))]

    def get_cap_values(self, item_id, name):
        item = self.items[item_id]
        value = item.categories if name == "category" else item.attributes.get(name.lower(), ())
        return [(name, element) for element in (value if isinstance(value, tuple) else [value])]

    def generate_query(self):
        """Return a query with no rules, and the id of each list's context item."""
        rng, engine = self.rng, choose(self.rng, ENGINES)
        user_ids = USER_IDS if rng.random() < 0.3 else [choose(rng, USER_IDS)]
        if rng.random() < 0.3:
            item_ids = [choose(rng, self.items) for _ in user_ids]
            similar_to = self.vocabulary.get_indices(item_ids)
            return Query(UserInteractions.empty(user_ids), engine, similar_to=similar_to), item_ids
        users = self.get_interactions(user_ids)
        seeds = [users[row]["item"][users[row]["flags"] & 2 == 0] for row in range(len(users))]
        return Query(users, engine), [next(iter(self.get_item_ids(s[-1:])), None) for s in seeds]

    def generate_placement(self, **settings):
        rng, past = self.rng, datetime.fromtimestamp(NOW, UTC)
        pins = [
            Pin(
                choose(rng, self.items),
                int(rng.integers(1, 30)),
                end=choose(rng, [None, None, past]),
            )
            for _ in range(choose(rng, [0, 6]))
        ]
        categories = choose(rng, [(), (), ("Offers", "Floor 1 > Aisle 3")])
        return Placement(
            filter=choose(rng, FILTERS),
            max_per=choose(rng, CAPS),
            pins=(*pins, *pins[:1]),
            category=categories,
            **settings,
        )


@pytest.fixture(params=[True, False], ids=["pools", "direct"])
def cache_limits(request, monkeypatch):
    """Small limits make 680 items take the code paths of a large catalog."""
    if request.param:
        monkeypatch.setattr(popular, "MAX_UNCACHED_ITEMS", 0)
        monkeypatch.setattr(item_pools, "_MIN_CAPACITY", 1)
        monkeypatch.setattr(list_builder, "_MIN_REFILL_DEPTH", 1)


def apply_placement(shop, ranking, placement, context_id):
    """Return the complete list, from the complete `ranking` without rules."""
    context = shop.items[context_id].attributes if context_id else {}
    prefixes = [tuple(category.split(" > ")) for category in placement.category] or [()]
    ranking = [
        item_id
        for item_id in ranking
        if FILTERS[placement.filter](shop.items[item_id].attributes, context)
        and any(path[: len(p)] == p for path in shop.items[item_id].categories for p in prefixes)
    ]
    pins = {}
    for pin in sorted(placement.pins, key=lambda pin: pin.position):
        if pin.end is None and pin.item in ranking:
            pins.setdefault(pin.item, pin.position)
    counts, result = Counter(), []
    for item_id in [*pins, *(item_id for item_id in ranking if item_id not in pins)]:
        values = [v for name in placement.max_per for v in shop.get_cap_values(item_id, name)]
        if item_id in pins or all(counts[v] < placement.max_per[v[0]] for v in values):
            counts.update(values)
            result += [item_id] * (item_id not in pins)
    index = -1
    for item_id, position in pins.items():
        index = max(index + 1, position - 1)
        result.insert(index, item_id)
    return result


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.usefixtures("cache_limits")
def test_filters_caps_pins_and_pages_match_the_definition(seed):
    shop = Shop(seed)
    for step in range(50):
        shop.update_items(choose(shop.rng, [0, 3, 60]))
        if step % 10 == 0:
            shop.refresh_fully()
        (query, context_ids), placement = shop.generate_query(), shop.generate_placement()
        query = query._replace(boost=choose(shop.rng, [None, *BOOSTS]), now=NOW)
        rankings = shop.rank_all_ids(query._replace(list_size=1000))
        offset, size = choose(shop.rng, [0, 0, 7, 300]), choose(shop.rng, [1, 10, 25])
        expected = [
            apply_placement(shop, ranking, placement, context_id)[offset : offset + size]
            for ranking, context_id in zip(rankings, context_ids, strict=True)
        ]
        query = query._replace(placement=placement, offset=offset, list_size=size)
        assert shop.rank_all_ids(query._replace(parameters={"tag": "t1"})) == expected


@pytest.mark.parametrize("boost", BOOSTS)
@pytest.mark.usefixtures("cache_limits")
def test_boost_multiplies_the_score_of_every_item(boost):
    shop = Shop(3)
    for _ in range(12):
        shop.update_items(20)
        query, _ = shop.generate_query()
        unboosted = shop.rank(query._replace(list_size=1000, boost="1"))
        plain_ids = shop.rank_all_ids(query._replace(list_size=1000))
        actual = shop.decode_lists(shop.rank(query._replace(list_size=1000, boost=boost)))
        for row, entries in enumerate(shop.decode_lists(unboosted)):
            assert [entry[0] for entry in entries if entry[0]] == plain_ids[row]
            factors = {id: BOOSTS[boost](shop.items[id].attributes) for id in plain_ids[row]}
            expected = {id: score * max(factors[id], 0) for id, score, _, _ in entries if id}
            scores = {id: score for id, score, _, _ in actual[row] if id}
            assert scores == pytest.approx(expected, rel=1e-5, abs=1e-25)
            assert list(scores.values()) == sorted(scores.values(), reverse=True)
            last_ids = [id for id in plain_ids[row] if factors[id] <= 0]
            assert list(scores)[len(scores) - len(last_ids) :] == last_ids


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.usefixtures("cache_limits")
def test_pages_are_slices_of_one_valid_list_on_any_worker(seed):
    shop = Shop(seed)
    other = Shop(seed, interned_ids=sorted(shop.items, reverse=True))
    for _ in range(20):
        queries = []
        for each in (shop, other):
            each.update_items(10)
            rng = each.refresh_fully().rng
            placement = each.generate_placement(
                engine=choose(rng, ["blend", "new_arrivals", "popular", "recently_viewed"]),
                diversity=choose(rng, [0.0, 0.6]),
                explore=choose(rng, [0.0, 0.15, 1.0]),
                boost=choose(rng, [None, "1 + ABS(price - context_item.price)", *BOOSTS]),
            )
            users = each.get_interactions([choose(rng, USER_IDS) for _ in range(2)])
            queries.append(Query(users, placement=placement, parameters={"tag": "t1"}, now=NOW))
        query = queries[0]
        lists = shop.rank_all_ids(query._replace(list_size=33))
        assert other.rank_all_ids(queries[1]._replace(list_size=33)) == lists
        for row, item_ids in enumerate(lists):
            single = query._replace(interactions=query.interactions.take([row]))
            pages = [
                shop.rank_all_ids(single._replace(offset=offset, list_size=size))[0]
                for offset, size in [(0, 4), (4, 10), (14, 1), (15, 18)]
            ]
            assert [item_id for page in pages for item_id in page] == item_ids
            assert len(set(item_ids)) == len(item_ids)
            assert all(shop.items[item_id].available for item_id in item_ids)
            sources = shop.rank(single._replace(list_size=33)).sources[0].tolist()
            unpinned = [
                id for id, s in zip(item_ids, sources, strict=False) if SOURCES[s] != "pinned"
            ]
            for name, limit in placement.max_per.items():
                counts = Counter(v for id in unpinned for v in shop.get_cap_values(id, name))
                assert max(counts.values(), default=0) <= limit


def test_pages_of_one_size_with_request_diversity_do_not_overlap():
    shop = Shop(0)
    query = Query(shop.get_interactions(["u1"]), diversity=0.7, list_size=100)
    pages = [shop.rank_all_ids(query._replace(offset=100 * page))[0] for page in range(8)]
    expected = shop.rank_all_ids(query._replace(diversity=0, list_size=1000))[0]
    assert sorted(item_id for page in pages for item_id in page) == sorted(expected)


@pytest.mark.parametrize(
    "boost", ["price", "CASE brand WHEN 'b0' THEN 0.5 WHEN 'new' THEN 1e11 END"]
)
def test_changed_item_is_boosted_from_the_fallback_to_the_top(boost):
    shop = Shop(0)
    query = Query(shop.get_interactions(["u1"]), "ibcf", boost=boost)
    item_id = shop.rank_all_ids(query._replace(list_size=300, boost=None))[0][-1]
    assert item_id not in shop.rank_all_ids(query)[0]
    attributes = {"price": 1e11, "brand": "new"}
    shop.engine.set_items({item_id: shop.items[item_id]._replace(attributes=attributes)})
    assert shop.rank_all_ids(query)[0][0] == item_id
