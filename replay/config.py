"""File reader settings, separate from the reader so that ``--help`` does not import DuckDB."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from models.catalog.attribute_types import AttributeType
from streams.messages.event_types import EventTypesSetting, validate_event_types
from streams.messages.mapping import MappingConfig

LayoutName = Literal["movielens", "movielens-100k", "book-crossing", "jester"]
DateOrder = Literal["day-first", "month-first"]
DecimalSeparator = Literal[".", ","]


class ColumnsConfig(Struct, frozen=True):
    """Names of columns, for those that the reader does not recognise. ``none`` turns one off."""

    user_column: Annotated[
        tuple[str, ...],
        Meta(description="The user column. Repeat it for a fallback, such as the visit id."),
    ] = ()
    item_column: Annotated[str | None, Meta(description="The item column.")] = None
    time_column: Annotated[
        tuple[str, ...],
        Meta(description="The time column. Repeat it where the date and the clock are apart."),
    ] = ()
    type_column: Annotated[str | None, Meta(description="The event type column.")] = None
    rating_column: Annotated[str | None, Meta(description="The column of --min-rating.")] = None
    quantity_column: Annotated[
        str | None, Meta(description="The quantity column; a negative quantity is a return.")
    ] = None
    catalog_item_column: Annotated[
        str | None, Meta(description="The catalogue's item column, if not that of the events.")
    ] = None
    title_column: Annotated[str | None, Meta(description="The title column.")] = None
    brand_column: Annotated[
        str | None, Meta(description="The brand column, shown for items with no title.")
    ] = None
    category_column: Annotated[
        tuple[str, ...],
        Meta(description="The category column. Repeat it for one column a level, top first."),
    ] = ()
    available_column: Annotated[
        str | None, Meta(description="The catalogue's column that says if an item is for sale.")
    ] = None
    store_column: Annotated[
        str | None, Meta(description="The store column of a file with a row per item and store.")
    ] = None


class AttributesConfig(Struct, frozen=True):
    """Which columns of a catalog file become attributes, and their types."""

    attribute_column: Annotated[
        tuple[str, ...],
        Meta(description="Make only this catalog column an attribute. Repeatable, or none."),
    ] = ()
    skip_column: Annotated[
        tuple[str, ...], Meta(description="A catalog column that gives no attribute. Repeatable.")
    ] = ()
    attribute_types: Annotated[
        dict[str, AttributeType],
        Meta(
            description='Types instead of the inferred ones, as {"size": "text", "tags": "list"}.'
        ),
    ] = {}
    decimal_separator: Annotated[
        DecimalSeparator | None,
        Meta(description="How to read 1,234 and 1.234, where the catalog file does not show."),
    ] = None


class TextConfig(Struct, frozen=True):
    """How a file is written, for where it does not show."""

    format: Annotated[
        Literal["auto", LayoutName],
        Meta(description="A published layout with no header; auto goes by the file's content."),
    ] = "auto"
    header: Annotated[
        str | None, Meta(description="Column names for an event file with none: user,item,time.")
    ] = None
    separator: Annotated[
        Annotated[str, Meta(min_length=1)] | None,
        Meta(description="The field separator, if not , ; | or a tab."),
    ] = None
    quote: Annotated[
        Literal['"', "'", ""], Meta(description="The quote character; empty where quotes are text.")
    ] = '"'
    encoding: Annotated[
        str | None, Meta(description="The encoding, if not UTF-8, UTF-16 or Windows-1252.")
    ] = None
    sheet: Annotated[
        str | None, Meta(description="The event workbook's sheet, if several could fit.")
    ] = None

    def __post_init__(self) -> None:
        try:
            "text".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"--encoding {self.encoding!r} is not one such as cp1251") from None
        if (
            set(self.separator or "") & {self.quote, "\n", "\r"}
            or len((self.separator or "").encode()) > 4
        ):
            raise ValueError(f"--separator {self.separator!r} cannot separate fields")


class ReaderConfig(Struct, frozen=True):
    columns: ColumnsConfig = ColumnsConfig()
    attributes: AttributesConfig = field(default_factory=AttributesConfig)
    text: TextConfig = TextConfig()
    mapping: MappingConfig = field(default_factory=MappingConfig)
    event_types: EventTypesSetting = {}
    date_order: Annotated[
        DateOrder | None, Meta(description="How to read 01/02/2024, where the file does not show.")
    ] = None
    time_zone: Annotated[str, Meta(description="The zone of times that name none.")] = "UTC"
    min_rating: Annotated[float | None, Meta(description="Skip rows rated below this.")] = None
    block: Annotated[
        tuple[str, ...],
        Meta(description="Keep out items with this id or title, in any case; * matches anything."),
    ] = ()
    keep_charges: Annotated[
        bool, Meta(description="Keep lines such as POSTAGE and Discount, which are no products.")
    ] = False
    category_separator: Annotated[
        str | None, Meta(description="What joins a category's levels, if not > or a dot.")
    ] = None
    category_tree: Annotated[
        str | None, Meta(description="A child,parent file that gives each category its ancestors.")
    ] = None
    reader_memory: Annotated[
        int, Meta(description="Megabytes that the reader uses before it spills to disk.", ge=128)
    ] = 1024

    def __post_init__(self) -> None:
        validate_event_types(self.event_types)
