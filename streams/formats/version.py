"""The version of each internal format, and the validation that their decoders share."""

import sys
from typing import Annotated, Any, NamedTuple

import msgspec

from models.errors import ForebayError

Id = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]*$")]
FiniteTime = Annotated[float, msgspec.Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
Milliseconds = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
MAX_WEIGHT = 100
"""The limit of `--event-types`. Far larger weights overflow the model's fixed-point sums."""
DECODE_ERRORS = (msgspec.DecodeError, ValueError, RecursionError)


def make_decode_error(source: str, reason: object) -> ForebayError:
    return ForebayError(f"{source} holds a message that Forebay did not write: {reason}")


class _Versioned(msgspec.Struct):
    version: int = 0


class Format(NamedTuple):
    """`version` is the one that is written. Every version from 1 up to it is read."""

    version: int

    def check_version(self, version: int, source: str) -> None:
        """Raise unless `version`, found in the topic or store `source`, can be read."""
        if not 1 <= version <= self.version:
            raise ForebayError(
                f"{source} holds format version {version}, and this Forebay reads up to version "
                f"{self.version}. Run the release that wrote it, or a later one; nothing else may "
                "write there."
            )

    def decode_json(self, data: bytes | None, value_type: Any, source: str) -> Any:
        """Decode a JSON object with a `version` field as `value_type`."""
        try:
            self.check_version(msgspec.json.decode(data or b"", type=_Versioned).version, source)
            return msgspec.json.decode(data or b"", type=value_type)
        except DECODE_ERRORS as error:
            raise make_decode_error(source, error) from None

    def decode_msgpack[Value](
        self, data: bytes | None, offset: int, decoder: msgspec.msgpack.Decoder[Value], source: str
    ) -> Value:
        """Check the version in `data[0]`, and decode `data[offset:]` with `decoder`."""
        self.check_version(data[0] if data else 0, source)
        try:
            return decoder.decode(memoryview(data or b"")[offset:])
        except DECODE_ERRORS as error:
            raise make_decode_error(source, error) from None


USER_STATE_FORMAT = Format(1)
IDENTITY_FORMAT = Format(2)
ROUTED_FORMAT = Format(2)
CHANGELOG_POSITION_FORMAT = Format(1)
MANIFEST_FORMAT = Format(1)
STATUS_FORMAT = Format(2)
CATALOG_FORMAT = Format(1)
PLACEMENT_FORMAT = Format(1)
