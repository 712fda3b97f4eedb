"""An HTTP client that validates every response against the worker's OpenAPI document."""

import json
import re
import time
from contextlib import closing
from functools import cached_property
from http.client import HTTPConnection
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode, urlsplit

import jwt
from jsonschema import Draft202012Validator

ADMIN_TOKEN = "admin-0123456789abcdef"
STOREFRONT_TOKEN = "storefront-0123456789"
USER_TOKEN_SECRET = "user-token-secret-0123456789abcdef"
USER_TOKEN_KEY = jwt.Key.load(USER_TOKEN_SECRET, "HS256")
TOKEN_ENVIRONMENT = {
    "FOREBAY_USER_TOKEN_SECRET": USER_TOKEN_SECRET,
    "FOREBAY_ADMIN_TOKEN": ADMIN_TOKEN,
    "FOREBAY_STOREFRONT_TOKEN": STOREFRONT_TOKEN,
}


class Response(NamedTuple):
    status: int
    headers: Any
    body: Any


def create_user_token(user_id, **claims):
    return jwt.encode({"sub": user_id, "exp": time.time() + 3600} | claims, USER_TOKEN_KEY)


def quote_id(value):
    return quote(value, safe="")


def get_item_ids(body):
    return [entry["item"] for entry in body["items"]]


class Client:
    def __init__(self, worker, token=None, headers=None):
        self.worker, self.token, self.headers = worker, token, headers or {}

    def send_request(self, method, path, body=None, headers=None, **query):
        authorization = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        target = f"{path}?{urlencode(query, doseq=True)}" if query else path
        with closing(HTTPConnection(urlsplit(self.worker.url).netloc, timeout=60)) as connection:
            connection.request(method, target, body, authorization | self.headers | (headers or {}))
            response = connection.getresponse()
            text = response.read()
        is_json = text and response.headers.get_content_type() == "application/json"
        response = Response(
            response.status, response.headers, json.loads(text) if is_json else text
        )
        if path != "/openapi.json":
            self._validate_response(method.lower(), path.partition("?")[0], response)
        return response

    def send_get(self, path, **query):
        return self.send_request("GET", path, **query)

    def get(self, path, **query):
        """Return the body of a response that must have status 200."""
        response = self.send_get(path, **query)
        assert response.status == 200, response.body
        return response.body

    def post_events(self, events, **headers):
        body = events if isinstance(events, bytes) else json.dumps(events)
        return self.send_request("POST", "/v1/events", body, headers)

    def get_user_list(self, user, **query):
        return self.get(f"/v1/users/{quote_id(user)}/recommendations", **query)

    def get_user_state(self, user):
        return self.get(f"/v1/users/{quote_id(user)}")

    @cached_property
    def schema(self):
        """Forbids additional properties, so that an undocumented field fails validation."""
        schema = Client(self.worker, ADMIN_TOKEN).get("/openapi.json")
        for name, component in schema["components"]["schemas"].items():
            component["additionalProperties"] = name == "Event"
        return schema

    def _validate_response(self, method, path, response):
        for template, operations in self.schema["paths"].items():
            if method in operations and re.fullmatch(re.sub(r"{\w+}", ".*", template), path):
                content = operations[method]["responses"][str(response.status)].get("content")
                if content is None:
                    assert not response.body
                elif schema := content[response.headers.get_content_type()].get("schema"):
                    root_schema = schema | {"components": self.schema["components"]}
                    Draft202012Validator(root_schema).validate(response.body)
                return
