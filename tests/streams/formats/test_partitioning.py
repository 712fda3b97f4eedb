import random

from aiokafka.partitioner import murmur2

from streams.formats.partitioning import hash_ids


def test_hashes_match_the_kafka_partitioner():
    ids = ["".join(random.Random(i).choices("abcé0 /日😀", k=i % 23 + 1)) for i in range(200)]
    assert hash_ids(ids).tolist() == [murmur2(id.encode()) & 0x7FFFFFFF for id in ids]
