import random

import numpy as np
import pytest

from models.catalog.catalog import Catalog
from models.catalog.item import Item
from models.kernels.vocabulary import Vocabulary

FRAGMENTS = ["a", "B", "ab", "7", "ß", "SS", "é", "猫", "\0", " ", " ", "\t", "\u00a0"]


def search_by_brute_force(titles, text, limit):
    words, folded = text.casefold().split(), {id: title.casefold() for id, title in titles.items()}
    matches = [id for id in folded if words and all(word in folded[id] for word in words)]
    matches.sort(key=lambda id: (not folded[id].startswith(" ".join(words)), len(folded[id]), id))
    return matches[:limit]


@pytest.mark.parametrize("seed", range(3))
def test_search_matches_a_brute_force_scan_as_titles_change(seed):
    rng, catalog, titles = random.Random(seed), Catalog(Vocabulary()), {}

    def generate_text(max_length):
        return "".join(rng.choices(FRAGMENTS, k=rng.randint(0, max_length)))

    for _ in range(30):
        update = {str(rng.randrange(200)): generate_text(20) for _ in range(30)}
        catalog.update({id: Item(title) if title else None for id, title in update.items()})
        titles |= update
        ids = catalog.vocabulary.ids
        for _ in range(20):
            text, limit = generate_text(5), rng.choice([1, 5, 500])
            subset = np.array(rng.sample(range(len(ids)), len(ids) * 3 // 4), np.int32)
            expected = search_by_brute_force({ids[i]: titles[ids[i]] for i in subset}, text, limit)
            assert [ids[i] for i in catalog.search_titles(text, limit, subset)] == expected
    assert catalog.search_titles("\ud800") == []
