"""A base class for configs that hold passwords or tokens."""

from collections.abc import Iterator

import msgspec


class ConfigWithSecrets(msgspec.Struct, frozen=True):
    """Its `repr` redacts the fields marked `Meta(extra={"secret": True})`."""

    def __rich_repr__(self) -> Iterator[tuple[str, object]]:  # type: ignore[override]
        for field in msgspec.structs.fields(self):
            value = getattr(self, field.name)
            annotations = getattr(field.type, "__metadata__", ())
            is_secret = any((meta.extra or {}).get("secret") for meta in annotations)
            yield field.name, "***" if is_secret and value else value

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self.__rich_repr__())
        return f"{type(self).__name__}({fields})"
