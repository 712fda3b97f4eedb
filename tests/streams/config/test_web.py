import socket

import pytest

from streams.config.web import WebConfig
from tests.streams.web.client import ADMIN_TOKEN, STOREFRONT_TOKEN


@pytest.mark.parametrize(
    ("settings", "expected_error"),
    [
        ({"web_host": "0.0.0.0"}, "needs tokens"),
        ({"web_host": "::"}, "needs tokens"),
        ({"web_host": "shop.example"}, "needs tokens"),
        ({"web_url": "http://worker-1:80"}, "needs tokens"),
        ({"storefront_token": STOREFRONT_TOKEN}, "needs an --admin-token"),
        ({"admin_token": ADMIN_TOKEN, "storefront_token": ADMIN_TOKEN}, "differs"),
        ({"admin_token": ADMIN_TOKEN[:15]}, "16 to 512"),
        ({"admin_token": ADMIN_TOKEN + "\n"}, "16 to 512"),
        ({"admin_token": ""}, "16 to 512"),
        ({"admin_token": ADMIN_TOKEN, "web_url": "worker-1:80"}, "--web-url"),
        ({"admin_token": ADMIN_TOKEN, "web_url": f"http://me:{ADMIN_TOKEN}@worker-1"}, "--web-url"),
        ({"user_token_secret": ADMIN_TOKEN}, "32 to 512"),
        ({"admin_token": ADMIN_TOKEN * 2, "user_token_secret": ADMIN_TOKEN * 2}, "must differ"),
        ({"image_host": ("cdn.example; script-src *",)}, "--image-host"),
        ({"image_host": ("https://cdn.example/images",)}, "--image-host"),
        ({"allow_origin": ("*",)}, "--allow-origin"),
        ({"allow_origin": ("https://shop.example/",)}, "--allow-origin"),
    ],
)
def test_unsafe_settings_are_rejected_without_revealing_a_token(settings, expected_error):
    with pytest.raises(ValueError, match=expected_error) as raised:
        WebConfig(**settings)
    assert ADMIN_TOKEN[:15] not in str(raised.value) and STOREFRONT_TOKEN not in str(raised.value)


def test_advertised_url():
    assert WebConfig().url == "http://127.0.0.1:6066"
    assert WebConfig(web_host="::1", web_port=1).url == "http://[::1]:1"
    wildcard = WebConfig(web_host="0.0.0.0", admin_token=ADMIN_TOKEN)
    assert wildcard.url == f"http://{socket.gethostname()}:6066" and ADMIN_TOKEN not in repr(
        wildcard
    )
    assert WebConfig(web_url="https://w:1/", admin_token=ADMIN_TOKEN).url == "https://w:1"
