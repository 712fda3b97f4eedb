import numpy as np
import pytest
from msgspec.structs import replace

from models.errors import ForebayError
from models.interactions.user_interactions import make_interactions
from streams.formats.routed import EraseUser, MergeUser, RoutedMessage, decode_routed, encode_routed


def encode_interactions(**columns):
    return make_interactions(np.zeros(2, np.int32), **columns).tobytes()


MESSAGE = RoutedMessage(b"u\0v\0", "a\0é\0".encode(), encode_interactions(), [], 1.0, 0)


def test_message_round_trips():
    assert decode_routed(encode_routed(MESSAGE), "routed") == MESSAGE


@pytest.mark.parametrize(
    "fields",
    [
        {"user_ids": b"u\0"},
        {"user_ids": b"u\0v\0w\0"},
        {"user_ids": b"u\0v\0w"},
        {"item_ids": b"\0a\0"},
        {"item_ids": b"a\0\0"},
        {"item_ids": b"a\0\xff\0"},
        {"interactions": b""},
        {"interactions": encode_interactions()[:-1]},
        {"interactions": encode_interactions(times=[0, np.nan])},
        {"interactions": encode_interactions(weights=[np.inf, 1])},
        {"interactions": encode_interactions(weights=[1, -1])},
        {"interactions": encode_interactions(weights=[1, 1e12])},
        {"received_time": np.nan},
        {"commands": [MergeUser("u", "v\0", 0)]},
        {"commands": [EraseUser("u", 0, np.inf, 0)]},
        {"commands": [EraseUser("u", 0, 0, 0, "", (2**63,))]},
    ],
)
def test_invalid_message_is_an_error_that_names_the_topic(fields):
    with pytest.raises(ForebayError, match=r"shop\.routed holds"):
        decode_routed(encode_routed(replace(MESSAGE, **fields)), "shop.routed")
