import pytest
from rich.pretty import pretty_repr

from streams.kafka.connection import Connection
from streams.messages.config import InputConfig
from streams.messages.schema_registry import RegistryConfig


@pytest.mark.parametrize("format_config", [repr, str, pretty_repr])
@pytest.mark.parametrize(
    "config",
    [
        Connection(sasl_username="shop", sasl_password="hunter2", tls_key_password="hunter2"),
        InputConfig(registry=RegistryConfig(None, "shop", "hunter2")),
    ],
)
def test_formatted_config_redacts_only_secrets(config, format_config):
    assert "shop" in format_config(config)
    assert "hunter2" not in format_config(config)
