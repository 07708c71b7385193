"""Secrets are long and random, so a fast hash is enough to keep them out of the database."""

import hashlib
import hmac
import secrets


def new_secret() -> str:
    return "gb_" + secrets.token_urlsafe(32)


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def matches(secret: str, stored_digest: str | None) -> bool:
    return hmac.compare_digest(digest(secret), stored_digest or "")
