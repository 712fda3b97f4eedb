import pytest

from models.catalog.item import Item
from models.content.terms import MAX_TERMS, extract_terms, get_description, split_words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("T-LIGHT  holders (2)", ["t", "light", "holder", "2"]),
        ("Straße CAFÉ cafe\u0301 \uff21\uff22", ["strasse", "cafe", "cafe", "ab"]),
        ("ЧАЙНИК Φλιτζάνι", ["чаиник", "φλιτζανι"]),
        ("हिन्दी किताब", ["हिन्दी", "किताब"]),
        ("Sony耳机套", ["sony", "耳机", "机套"]),
        ("녹차 컵", ["녹차", "컵"]),
        ("a\0b\ud800c_d", ["a", "b", "c", "d"]),
        (" -- ", []),
    ],
)
def test_words_are_normalized_in_any_script(text, expected):
    assert split_words(text) == expected


def test_only_short_descriptive_text_attributes_are_terms():
    attributes = {
        "brand": "Acme",
        "material": "",
        "weight": 2.5,
        "stores": ("north", "south"),
        "sale_price": "9.99 EUR",
        "availability": "in stock",
        "page": "https://example.com/1",
        "description": "A long sentence that describes the product in detail.",
    }
    assert extract_terms(get_description(Item(attributes=attributes))) == ["abrand=acme"]


def test_an_entry_with_only_categories_and_numbers_has_no_description():
    assert get_description(Item(None, (("Home",),), attributes={"price": 3})) is None


def test_the_term_count_is_limited():
    item = Item(
        " ".join(f"w{index}" for index in range(500)),
        tuple(("a", "b", f"c{index}") for index in range(50)),
        attributes={f"name{index}": "x\0y" for index in range(50)},
    )
    terms = extract_terms(get_description(item))
    assert len(set(terms)) == len(terms) == MAX_TERMS
    assert "\0" not in "".join(terms)
