import json
import shutil
from pathlib import Path

from models.config import UserStateConfig
from models.interactions.sampler import Sampler
from models.kernels.vocabulary import Vocabulary
from streams.formats.identity import (
    ErasureMarker,
    UserAlias,
    decode_alias,
    make_marker_keys,
    make_reverse_alias_key,
)
from streams.formats.routed import EraseUser, MergeUser, decode_routed
from streams.formats.user_state import UserStateCodec
from streams.formats.version import MANIFEST_FORMAT
from streams.kafka.manifest import Manifest
from streams.state.event_buffer import EventBuffer
from streams.state.user_store import UserStateStore
from tests.streams.adapters.faust_app import open_store_partition

VERSION_1_DIRECTORY = Path(__file__).with_name("version-1")


def test_store_and_messages_of_version_1_are_readable(tmp_path):
    """A worker wrote these files. Never regenerate them: later versions must still read them."""
    messages = json.loads((VERSION_1_DIRECTORY / "messages.json").read_text())
    manifest = MANIFEST_FORMAT.decode_json(messages["manifest"].encode(), Manifest, "the manifest")
    vocabulary = Vocabulary()
    sampler = Sampler(UserStateConfig(**manifest.record_config), vocabulary)
    codec = UserStateCodec(vocabulary)
    shutil.copytree(VERSION_1_DIRECTORY / "users-0.db", tmp_path / "tables" / "users-0.db")
    with open_store_partition(tmp_path) as rocksdb:
        store = UserStateStore(rocksdb, manifest.id)
        assert store.read_changelog_position().deployment_id == manifest.id
        store.load_markers()
        [(marker_key, marker)] = store.erasure_markers.items()
        state_value, alias_value, erased_value = store.get_values([b"kept", b"a visit", b"gone"])
        reverse_aliases = store.get_aliases(make_reverse_alias_key("kept"))

    assert [marker_key] == make_marker_keys(["gone"])
    assert marker == ErasureMarker(50, 50, marker.write_time)
    assert (decode_alias(alias_value), erased_value) == (UserAlias("kept", 60), None)
    assert list(map(decode_alias, reverse_aliases.values())) == [UserAlias("a visit", 60)]
    state = codec.decode(["kept"], [state_value])
    assert [(vocabulary.ids[row[0]], *row[1:3]) for row in state.values.tolist()] == [
        *((f"item {i}", 5, i) for i in range(1, 9)),
        ("thé", 1, 40),
    ]
    # An identical reservoir and sample show that the hash functions are unchanged.
    assert codec.encode(sampler.merge(state)) == [state_value]
    assert codec.encode_samples([b"kept"], [state_value]) == [bytes.fromhex(messages["sampled"])]

    routed = [decode_routed(bytes.fromhex(value), "routed") for value in messages["routed"]]
    commands = {command for message in routed for command in message.commands}
    assert {EraseUser("gone", 50, 50, 50), MergeUser("a visit", "kept", 60)} <= commands
    buffer = EventBuffer(vocabulary)
    buffer.add_messages(routed)
    assert [events.user_ids for events in buffer.pop_all()] == [["a visit", "gone", "kept"]]
