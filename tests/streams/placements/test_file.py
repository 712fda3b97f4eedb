from datetime import UTC, datetime

import pytest

from models.errors import ForebayError
from models.placement import Pin, Placement
from streams.placements.file import load_placements_file


def load_text(tmp_path, text):
    (path := tmp_path / "placements.toml").write_text(text)
    return load_placements_file(path)


def test_both_table_layouts_are_read(tmp_path):
    text = """
        [home]
        n = 3
        max_per = { brand = 2 }
        [[home.pins]]
        item = "i1"
        start = 2030-02-01T00:00:00Z
        [placements.cart]
        filter = "price > 5"
    """
    pin = Pin("i1", start=datetime(2030, 2, 1, tzinfo=UTC))
    assert load_text(tmp_path, text) == {
        "home": Placement(n=3, max_per={"brand": 2}, pins=(pin,)),
        "cart": Placement(filter="price > 5"),
    }


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("[a]\n[b]\nn = 0", "placement 'b', field n: "),
        ("[a]\nfiltr = 'x'", "placement 'a', field filtr: "),
        ("[a]\npins = [{item = 'i', position = 0}]", r"field pins: .*pins\[0\]\.position"),
        ("[a]\npins = [{item = 'i', end = 2030-02-01T00:00:00}]", "field pins: .*timezone"),
        ("[a]\nboost = '1 + * 2'", r"placement 'a', field boost: .*position \d"),
        ("['a.b']", "placement 'a.b': a name has 1 to 64"),
        (f"[{'a' * 65}]", "a name has 1 to 64"),
        ("[a]\n[placements.a]", "placement 'a': it is defined twice"),
        ("n = 3", "'n' is not a table"),
        ("[a", "cannot read placements from"),
    ],
)
def test_an_error_names_the_placement_and_the_field(tmp_path, text, expected_message):
    with pytest.raises(ForebayError, match=expected_message):
        load_text(tmp_path, text)
