"""The headerless formats of public datasets, each recognized by a line pattern."""

from typing import NamedTuple

from replay.config import LayoutName

_GENRES_100K = (
    "unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary",
    "Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance", "Sci-Fi",
    "Thriller", "War", "Western",
)  # fmt: skip
_JOKE_COUNT = 100
_RATING_COLUMNS = ("user", "item", "rating", "time")
_MOVIE_COLUMNS = ("item", "title", "genres")


class Layout(NamedTuple):
    """`projection_sql` maps the fields `c0`, `c1` … to one column for each of `column_names`.

    `is_absent_sql` is true for a projected row that represents no event.
    """

    name: LayoutName
    line_pattern: str
    separator: str
    field_count: int
    column_names: tuple[str, ...]
    projection_sql: str | None = None
    is_absent_sql: str = "false"


def _build_genres_sql() -> str:
    genres = (f"if(c{5 + i} = '1', $${name}$$, NULL)" for i, name in enumerate(_GENRES_100K))
    return f"c0, c1, concat_ws('|', {', '.join(genres)}) c2"


def _build_jester_sql() -> str:
    jokes = range(1, _JOKE_COUNT + 1)
    items = ", ".join(f"if(try_cast(c{joke} AS DOUBLE) IS NULL, NULL, '{joke}')" for joke in jokes)
    ratings = ", ".join(f"c{joke}" for joke in jokes)
    return f"line::VARCHAR c0, unnest([{items}]) c1, unnest([{ratings}]) c2"


EVENT_LAYOUTS = (
    Layout("movielens", r"\s*\w+::\w+::[\d.]+::\d+\s*", "::", 4, _RATING_COLUMNS),
    Layout("movielens-100k", r"\d+\t\d+\t[1-5]\t\d{9,10}\s*", "\t", 4, _RATING_COLUMNS),
    # Some ISBNs contain a stray quote or backslash, so the quotes are trimmed, not parsed.
    Layout(
        "book-crossing",
        r'"\d+";"[^;]+";"\d\d?"\s*',
        ";",
        3,
        _RATING_COLUMNS[:3],
        ", ".join(f"""trim(c{i}, '" ') c{i}""" for i in range(3)),
    ),
    # One row for each user: a rating count, then one rating for each joke.
    Layout(
        "jester",
        rf"\d+(,\s*-?[\d.]+){{{_JOKE_COUNT}}}\s*",
        ",",
        1 + _JOKE_COUNT,
        _RATING_COLUMNS[:3],
        _build_jester_sql(),
        is_absent_sql="try_cast(c2 AS DOUBLE) = 99",
    ),
)
CATALOG_LAYOUTS = (
    Layout("movielens", r"\s*\d+::.+::.*\s*", "::", 3, _MOVIE_COLUMNS),
    Layout(
        "movielens-100k", r"\d+\|.*(\|[01]){19}\s*", "|", 24, _MOVIE_COLUMNS, _build_genres_sql()
    ),
    Layout(
        "movielens-100k",
        r"unknown\|0\s*",
        "|",
        2,
        ("name", "child", "parent"),
        "c0, c1, NULL::VARCHAR c2",
    ),
)
