import pytest

from models.catalog.item import Item
from models.interactions.flags import DISLIKED
from tests.models.taxonomy.tpr_fixture import TprFixture

PATH = ("Books", "Science", "Mathematics", "Pure", "Algebra")


def get_profile(fixture, *items):
    return fixture.tpr.compute_category_shares(fixture.make_histories({"user": items}))[0]


@pytest.mark.parametrize(
    ("kappa", "expected_from_leaf"),
    [(1, [29.091, 14.545, 4.848, 1.212, 0.303]), (0.75, [33.566, 12.587, 3.147, 0.590, 0.111])],
)
def test_profile_matches_zieglers_worked_example(kappa, expected_from_leaf):
    fixture = TprFixture(kappa=kappa)
    siblings = [
        (*PATH[: level + 1], f"other-{number}")
        for level, children in enumerate([4, 4, 3, 2])
        for number in range(children - 1)
    ]
    fixture.set_items({"algebra": Item(None, (PATH,)), "others": Item(None, tuple(siblings))})
    profile = get_profile(fixture, "algebra")
    assert list(profile) == [PATH[:depth] for depth in (5, 4, 3, 2, 1)]
    assert [round(50 * share, 3) for share in profile.values()] == expected_from_leaf


@pytest.mark.parametrize("kappa", [0, 0.75, 1])
def test_profiles_equal_the_reference_implementation(kappa):
    fixture = TprFixture.create_random(1, user_count=100, kappa=kappa)
    expected_profiles = fixture.compute_expected_profiles(fixture.user_items).values()
    for actual, expected in zip(
        fixture.tpr.compute_category_shares(fixture.make_histories(fixture.user_items)),
        expected_profiles,
        strict=True,
    ):
        assert actual == pytest.approx({t: w for t, w in expected.items() if w}, abs=1e-6)


def test_a_category_changes_its_siblings_weights_while_it_exists():
    fixture = TprFixture(kappa=1)
    fixture.set_items({"hat": Item(None, (("Clothes", "Hats"),))})
    before = get_profile(fixture, "hat")
    assert before == {("Clothes",): 0.5, ("Clothes", "Hats"): 0.5}
    fixture.set_items({"sock": Item(None, (("Clothes", "Socks"),))})
    assert get_profile(fixture, "hat")["Clothes", "Hats"] == pytest.approx(2 / 3)
    fixture.set_items({"sock": None})
    assert get_profile(fixture, "hat") == before


def test_profiles_skip_disliked_and_uncategorized_items_but_not_unavailable_ones():
    fixture = TprFixture()
    fixture.set_items({"a": Item(None, (("A",),), available=False), "b": Item(None, (("B",),))})
    histories = fixture.make_histories({"user": ["a", "b", "unknown"], "other": ["unknown"]})
    histories.values["flags"][1] |= DISLIKED
    assert fixture.tpr.compute_category_shares(histories) == [{("A",): 1.0}, {}]


def test_only_items_with_changed_weights_are_reported():
    fixture = TprFixture()
    paths = {"hat": ("Clothes", "Hats"), "coat": ("Clothes",), "kite": ("Toys", "Kites")}
    fixture.set_items({item_id: Item(None, (path,)) for item_id, path in paths.items()})

    def take_changed_ids():
        return {
            fixture.vocabulary.ids[item_index]
            for item_index in fixture.tpr._updater.take_changed_items()
        }

    assert take_changed_ids() == {"hat", "coat", "kite"}
    assert take_changed_ids() == set()
    fixture.set_items({"cap": Item(None, (("Clothes", "Hats"),))})
    assert take_changed_ids() == {"cap"}
    fixture.set_items({"sock": Item(None, (("Clothes", "Socks"),))})
    assert take_changed_ids() == {"hat", "cap", "sock"}
