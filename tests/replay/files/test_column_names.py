import pytest

from models.errors import ForebayError
from tests.replay.reading import read_content


@pytest.mark.parametrize(
    "header",
    [
        "userId,movieId,timestamp",
        "CustomerID,StockCode,InvoiceDate",
        "visitorid,itemid,TIMESTAMP",
        "USER_ID,product_id,event_time",
        "Customer ID,SKU,Order Date",
        "session_id,ISBN,created_at",
    ],
)
def test_common_names_are_detected_and_logged(tmp_path, header):
    result = read_content(tmp_path, f"{header}\nu,i,1700000000\n")
    assert result.events == [{"user": "u", "item": "i", "time": 1700000000, "seq": 1}]
    assert "user = {!r}, item = {!r}, time = {!r}".format(*header.split(",")) in result.log


@pytest.mark.parametrize(
    ("header", "flag"),
    [
        ("user_id,customer_id,item,x", "--user-column"),
        ("product_id,sku,user,x", "--item-column"),
        ("timestamp,order_date,user,item", "--time-column"),
        ("type,event,user,item", "--type-column"),
    ],
)
def test_ambiguous_columns_raise_unless_one_is_requested(tmp_path, header, flag):
    content, (first, second, *_) = f"{header}\n1,2,3,4\n", header.split(",")
    with pytest.raises(ForebayError, match=f"'{first}' and '{second}' could each be.*{flag}"):
        read_content(tmp_path, content)
    (event,) = read_content(tmp_path, content, flag, second.upper()).events
    assert float(event[flag.split("-")[2]]) == 2


def test_requested_columns_are_found_below_a_title_line(tmp_path):
    flags = ("--user-column", "Kunde", "--item-column", "Ware")
    assert read_content(tmp_path, "Umsatz\nKunde;Ware\nk;w\n", *flags).pairs == [("k", "w")]


def test_a_requested_column_must_exist(tmp_path):
    with pytest.raises(ForebayError, match=r"--time-column 'when' is not among.*'user', 'item'"):
        read_content(tmp_path, "user,item\nu,i\n", "--time-column", "when")
    with pytest.raises(ForebayError, match=r"no rating column.*--rating-column"):
        read_content(tmp_path, "user,item\nu,i\n", "--min-rating", "3")


def test_a_column_can_be_disabled(tmp_path):
    (event,) = read_content(tmp_path, "user,item,type\nu,i,sofa\n", "--type-column", "none").events
    assert "type" not in event
