"""Removes API keys, tokens and URL credentials from log output."""

import logging
import os
import re
from collections.abc import Callable

_MIN_SECRET_LENGTH = 8
_SECRET_VARIABLE = re.compile(r"KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
_URL_USER_INFO = re.compile(r"(?<=://)[^/@\s]+@")
_URL_QUERY = re.compile(r"(://[^\s?'\"]+)\?[^\s'\"]+")
_HUB_TOKEN = re.compile(r"\bhf_[A-Za-z0-9]{30,}")
_registered_secrets: set[str] = set()


def register_secret(secret: str) -> None:
    """Redact `secret` in all later log output, whichever environment variable supplied it."""
    _registered_secrets.add(secret)


def redact_secrets(text: str) -> str:
    """Return `text` without registered secrets, values of secret environment variables, and URL credentials."""
    return create_redactor()(text)


def create_redactor() -> Callable[[str], str]:
    """Return `redact_secrets` for the current secrets, so that several texts need one scan of the environment."""
    secrets = _registered_secrets | {os.environ[name] for name in filter(_SECRET_VARIABLE.search, os.environ)}
    longest_first = sorted((secret for secret in secrets if len(secret) >= _MIN_SECRET_LENGTH), key=len, reverse=True)

    def redact_text(text: str) -> str:
        for secret in longest_first:
            text = text.replace(secret, "[key]")
        if "://" in text:
            text = _URL_QUERY.sub(r"\1?[query]", _URL_USER_INFO.sub("", text))
        return _HUB_TOKEN.sub("[key]", text) if "hf_" in text else text

    return redact_text


class RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact_secrets(super().format(record))
