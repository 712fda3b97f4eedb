"""Issues and verifies the JSON Web Tokens with which a page acts as one user."""

import hmac
import secrets
import time

import jwt
from msgspec import Struct

from streams.config.web import WebConfig
from streams.messages.validation import ValidationError, validate_id
from streams.serving.errors import ApiError

_ALGORITHM = "HS256"
_SECONDS_PER_DAY = 86_400
_VISITOR_ID_BYTES = 16


class Visitor(Struct):
    """`token` opens the anonymous id `user` until `expires`, in epoch seconds."""

    user: str
    token: str
    expires: int


class UserTokenCodec:
    def __init__(self, config: WebConfig, deployment_id: str) -> None:
        """Without `--user-token-secret`, derive a key that every worker of the deployment shares.

        `deployment_id` is random and is never sent to a page, so a token cannot be used for an
        offline search for the admin token.
        """
        self._has_secret = config.user_token_secret is not None
        self._lifetime_seconds = config.visitor_token_days * _SECONDS_PER_DAY
        if config.user_token_secret is not None:
            secret = config.user_token_secret.encode()
        else:
            message = f"forebay visitor tokens {deployment_id}".encode()
            secret = hmac.digest((config.admin_token or "").encode(), message, "sha256")
        self._key = jwt.Key.from_secret(secret, _ALGORITHM)

    def create_visitor(self) -> Visitor:
        user_id = f"visitor-{secrets.token_hex(_VISITOR_ID_BYTES)}"
        expiry_time = int(time.time()) + self._lifetime_seconds
        token = jwt.encode({"sub": user_id, "exp": expiry_time}, self._key, _ALGORITHM)
        return Visitor(user_id, token, expiry_time)

    def verify_token(self, token: bytes) -> str:
        """Return the user id in the `sub` claim of `token`, or raise a 401 `ApiError`."""
        try:
            claims = jwt.decode(
                token,
                self._key,
                [_ALGORITHM],
                # `sub` may be an integer, like any id. The issuer's clock may be ahead in `iat`.
                options={"require": ["sub", "exp"], "verify_sub": False, "verify_iat": False},
            )
            return validate_id(claims["sub"], "sub")
        except jwt.ExpiredSignatureError:
            reason = "it has expired"
        except jwt.InvalidAlgorithmError:
            reason = f"its `alg` must be {_ALGORITHM}"
        except jwt.InvalidSignatureError:
            reason = "its signature does not match --user-token-secret"
            reason += "" if self._has_secret else ", which is not set"
        except (jwt.InvalidTokenError, ValidationError) as error:
            reason = str(error)
        except TypeError, OverflowError:
            reason = "`exp` and `nbf` must be epoch seconds"
        # PyJWT may quote a header value, which can contain a lone surrogate.
        raise ApiError(401, f"invalid user token: {reason.encode(errors='replace').decode()}")
