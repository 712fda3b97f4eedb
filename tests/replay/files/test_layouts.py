import pytest

from models.catalog.item import Item
from tests.replay.reading import read_content


def test_movielens(tmp_path):
    movies = '0012::"Léon": The Cut (1994)::Crime|Drama\n7::Untold (2001)::\n'.encode("cp1252")
    result = read_content(
        tmp_path, "Ratings\n1::0012::5::978300760\n2::7::3::978300000\n", catalog=movies
    )
    assert result.events == [
        {"user": "2", "item": "7", "time": 978300000, "seq": 2},
        {"user": "1", "item": "0012", "time": 978300760, "seq": 1},
    ]
    assert result.items == {
        "0012": Item('"Léon": The Cut (1994)', (("Crime",), ("Drama",))),
        "7": Item("Untold (2001)"),
    }


def test_movielens_100k(tmp_path):
    flags = "|".join("1" if genre in (1, 18) else "0" for genre in range(19))
    movies = f"9|Dust (1990)|01-Jan-1990||http://example.org|{flags}\n"
    result = read_content(tmp_path, "5\t9\t4\t881250949\n", catalog=movies)
    assert result.events == [{"user": "5", "item": "9", "time": 881250949, "seq": 1}]
    assert result.items == {"9": Item("Dust (1990)", (("Action",), ("Western",)))}


def test_book_crossing_with_a_stray_quote(tmp_path):
    result = read_content(tmp_path, '"11";"000123X";"0"\r\n"12";"01"23";"8"\r\n')
    assert result.pairs == [("11", "000123X"), ("12", '01"23')]


@pytest.mark.parametrize(
    ("flags", "pairs"),
    [((), [("1", "1"), ("1", "100"), ("2", "2")]), (("--min-rating", "0"), [("1", "100")])],
)
def test_jester_has_a_row_for_each_user(tmp_path, flags, pairs):
    rows = [["2", "-7.82", *["99"] * 98, "4.5"], ["1", "99", "-0.5", *["99"] * 98]]
    assert (
        read_content(tmp_path, "".join(",".join(row) + "\n" for row in rows), *flags).pairs == pairs
    )


def test_a_short_jester_row_yields_no_extra_ratings(tmp_path):
    result = read_content(tmp_path, "1,2.5,99\n", "--format", "jester")
    assert (result.pairs, list(result.skipped)) == ([("1", "1")], ["no item"])


def test_format_flag_selects_a_layout(tmp_path):
    assert read_content(tmp_path, "ann\tb-1\t10\t5\n", "--format", "movielens-100k").events == [
        {"user": "ann", "item": "b-1", "time": 5, "seq": 1}
    ]
