"""Decoding of small batches of records, given as JSON values or as bytes."""

import json

from streams.messages.config import InputConfig
from streams.messages.decoder import EventDecoder

SENT_TIME = 1_700_000_000


def encode_record(value):
    return value if value is None or isinstance(value, bytes) else json.dumps(value).encode()


def decode_records(*values, decoder=None, topic="shop", sent_time=SENT_TIME, **settings):
    decoder = decoder or EventDecoder(InputConfig(**settings))
    return decoder.decode(topic, list(map(encode_record, values)), [sent_time * 1000] * len(values))


def get_rows(decoded):
    columns = (decoded.times, decoded.seqs, decoded.weights, decoded.flags)
    return list(
        zip(
            decoded.user_ids,
            decoded.item_ids,
            *(column.tolist() for column in columns),
            strict=True,
        )
    )


def get_pairs(decoded):
    return list(zip(decoded.user_ids, decoded.item_ids, strict=True))


def get_reasons(decoded):
    return [(rejection.record_index, rejection.reason) for rejection in decoded.rejections]
