"""Loads or compiles the catalog's kernels."""

import numpy as np

from models.catalog.catalog import Catalog
from models.catalog.item import Item
from models.kernels.vocabulary import Vocabulary


def warm_up_catalog() -> None:
    catalog = Catalog(Vocabulary())
    catalog.update({item_id: Item(item_id, attributes={"tags": ("a",)}) for item_id in "abcde"})
    catalog.attributes.contains("tags", "a", np.zeros(1, np.int32))
    catalog.attributes.find_items_containing("tags", "a")
    catalog.search_titles("a")
