import random
import subprocess
import sys

import numpy as np
import pytest

from models.catalog.catalog import Catalog
from models.catalog.eligibility import ALL_ITEMS, is_known, is_recommendable
from models.catalog.item import Item, parse_category
from models.kernels.vocabulary import Vocabulary
from tests.models.taxonomy.tpr_fixture import ITEM_IDS, generate_item


@pytest.fixture
def catalog():
    return Catalog(Vocabulary())


def get_item_ids(catalog, item_indices):
    return [catalog.vocabulary.ids[item_index] for item_index in item_indices]


def test_the_item_module_does_not_import_numba():
    script = "import sys, models.catalog.item; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_only_a_withdrawal_makes_an_item_unavailable(catalog):
    catalog.update({"withdrawn": Item(available=False), "here": Item("Here")})
    catalog.vocabulary.intern([f"later-{n}" for n in range(100)])
    assert catalog.available_mask.tolist() == [False] + [True] * 101
    assert catalog.has_entry_mask.tolist() == [True, True] + [False] * 100
    catalog.update({"withdrawn": None})
    assert catalog.available_mask.all()
    assert (catalog.get_item(0), catalog.has_entry_mask[0], len(catalog)) == (None, False, 1)


def test_a_no_op_update_changes_no_version(catalog):
    item = Item("Hat", (("Clothes",),))
    catalog.update({"hat": item})
    versions = catalog.version, catalog.categories_version
    catalog.update({"hat": item, "unknown": None})
    assert (catalog.version, catalog.categories_version) == versions
    assert len(catalog.vocabulary) == 1
    catalog.update({"hat": item._replace(title="Cap")})
    assert (catalog.version, catalog.categories_version) == (versions[0] + 1, versions[1])


def test_a_category_matches_whole_levels_from_the_root(catalog):
    catalog.update(
        {
            "a": Item(None, (("Books", "Science"),)),
            "b": Item(None, (("Books", "Science Fiction"), ("Toys", "Science"))),
        }
    )
    assert get_item_ids(catalog, catalog.get_category_items("Books > Science")) == ["a"]
    assert get_item_ids(catalog, catalog.get_category_items("Books")) == ["a", "b"]
    assert get_item_ids(catalog, catalog.get_category_items("Science")) == []
    assert parse_category(" Age 3>5 >  Toys > ") == ("Age 3>5", "Toys")


@pytest.mark.parametrize("seed", range(3))
def test_category_items_and_the_tree_track_random_updates(catalog, seed):
    rng, items = random.Random(seed), {}
    for _ in range(40):
        update = {n: rng.choice([None, generate_item(rng)]) for n in rng.sample(ITEM_IDS[:30], 4)}
        catalog.update(update)
        items = {item_id: item for item_id, item in (items | update).items() if item}
        item_categories = {
            item_id: {path[: depth + 1] for path in item.categories for depth in range(len(path))}
            for item_id, item in items.items()
        }
        categories = set().union(*item_categories.values())
        assert {
            path for path in catalog.tree.paths if catalog.tree.find_category(path) >= 0
        } == categories
        assert len(catalog.tree) == len(categories)
        assert catalog.categorized_item_count == sum(map(bool, item_categories.values()))
        for path, child_count in zip(catalog.tree.paths, catalog.tree.child_counts, strict=True):
            assert child_count == sum(category[:-1] == path for category in categories)
            expected_ids = {item_id for item_id in items if path in item_categories[item_id]}
            assert set(get_item_ids(catalog, catalog.get_category_items(path))) == expected_ids


def test_title_search_requires_every_word_and_ranks_prefix_matches_first(catalog):
    titles = {"1": "The Toy Story Book", "2": "Toy Story 2", "3": "TOY STORY", "4": "Toy (.*)"}
    catalog.update({item_id: Item(title) for item_id, title in titles.items()} | {"5": Item()})
    assert get_item_ids(catalog, catalog.search_titles("toy story")) == ["3", "2", "1"]
    assert get_item_ids(catalog, catalog.search_titles("story toy", limit=1)) == ["3"]
    assert get_item_ids(catalog, catalog.search_titles(".*")) == ["4"]
    assert catalog.search_titles("  ") == []
    catalog.update({"3": None, "2": Item("Cars")})
    assert get_item_ids(catalog, catalog.search_titles("story")) == ["1"]


def test_a_recommendable_item_is_known_and_available(catalog):
    catalog.update({"entry": Item(), "withdrawn": Item(available=False)})
    item_indices = catalog.vocabulary.intern(["entry", "withdrawn", "sampled", "interned"])
    eligibility = catalog.get_eligibility(np.array([0, 1, 1, 0, 0], np.int32))
    assert is_known(eligibility, item_indices).tolist() == [True, True, True, False]
    assert is_recommendable(eligibility, ALL_ITEMS).tolist() == [True, False, True, False]
