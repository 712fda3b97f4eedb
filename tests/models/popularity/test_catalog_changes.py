"""Which catalog changes rebuild the popularity index, and that it converges to a batch build."""

import random
from math import inf

import pytest

from models.catalog.catalog import Catalog
from models.catalog.item import Item
from models.config import PopularConfig
from models.interactions.reservoir import extract_samples
from models.interactions.sample_store import SampleStore
from models.popularity.index import TOP_LIST_SIZE, PopularityIndex
from tests.models.engine_fixture import NOW, EngineFixture

ITEM_COUNT = 600
"""Item i has 40 - i users, or none, so the ranking follows the ids."""


class IndexFixture:
    def __init__(self, items):
        events = [(f"{i} user {k}", f"{i:03}", NOW) for i in range(40) for k in range(40 - i)]
        fixture = EngineFixture().add_events(events)
        self.catalog, samples = Catalog(fixture.vocabulary), SampleStore(fixture.vocabulary)
        self.index = PopularityIndex(PopularConfig(), samples, self.catalog)
        interactions = extract_samples(fixture.get_interactions(fixture.events))
        self.index.record_changes(samples.set_samples(interactions).entries)
        self.items = dict(items)
        self.catalog.update(items)
        self.index.refresh(inf, exact=True)

    def update_items(self, numbers, **fields):
        update = {f"{i:03}": self.items[f"{i:03}"]._replace(**fields) for i in numbers}
        self.items |= update
        self.catalog.update(update)
        self.index.apply_catalog_changes()

    def refresh_index(self, exact):
        """Return whether the index was rebuilt."""
        popularity = self.index.snapshot.popularity
        self.index.refresh(inf, exact)
        return self.index.snapshot.popularity is not popularity

    def get_lists(self):
        snapshot, get_ids = self.index.snapshot, self.catalog.vocabulary.get_ids
        lists = {"all": snapshot.top_items} | {
            path: snapshot.top_lists[i * TOP_LIST_SIZE : snapshot.top_list_ends[i]]
            for i, path in enumerate(["trending", *self.catalog.tree.paths])
        }
        return {key: get_ids(top_list["item"]) for key, top_list in lists.items()}


def make_items(count=ITEM_COUNT):
    return {f"{i:03}": Item(None, (("A", str(i % 3)), ("A", "x"))) for i in range(count)}


def test_attributes_titles_and_unlisted_withdrawals_cause_no_rebuild():
    fixture = IndexFixture(make_items())
    fixture.update_items(range(ITEM_COUNT), title="Mug", attributes={"price": 3})
    fixture.update_items(range(300, ITEM_COUNT), available=False)
    assert not fixture.refresh_index(exact=True)


def test_a_restocked_item_is_listed_without_a_rebuild():
    items = make_items()
    fixture = IndexFixture(items | {"001": items["001"]._replace(available=False)})
    fixture.update_items([1], available=True)
    assert fixture.get_lists() == IndexFixture(items).get_lists()
    assert not fixture.refresh_index(exact=True)


def test_under_load_withdrawals_cause_a_rebuild_only_once_a_list_is_depleted():
    fixture = IndexFixture(make_items())
    fixture.update_items(range(TOP_LIST_SIZE // 2 - 1), available=False)
    assert not fixture.refresh_index(exact=False)
    fixture.update_items([TOP_LIST_SIZE // 2], available=False)
    assert fixture.refresh_index(exact=False)


def test_availability_changes_whether_an_undescribed_catalog_is_loaded():
    """Items 0 to 14 have most of the samples."""
    fixture = IndexFixture({f"{i:03}": Item() for i in (*range(15), *range(100, 120))})
    for available in (False, True):
        fixture.update_items(range(15), available=available)
        fixture.refresh_index(exact=True)
        assert fixture.catalog.is_loaded is available


@pytest.mark.parametrize("seed", range(3))
def test_lists_equal_a_batch_build_after_changes_during_rebuilds(seed):
    rng, fixture = random.Random(seed), IndexFixture(make_items())
    for step in range(1, 121):
        fixture.update_items(rng.sample(range(320), 5), available=rng.random() < 0.5)
        fixture.index.refresh(0.0, exact=rng.random() < 0.5)
        if step % 20 == 0:
            expected_lists = IndexFixture(fixture.items).get_lists()
            for key, item_ids in fixture.get_lists().items():
                available_ids = [id for id in item_ids if fixture.items[id].available]
                assert available_ids == expected_lists[key][: len(available_ids)]
            fixture.refresh_index(exact=True)
            assert fixture.get_lists() == expected_lists
