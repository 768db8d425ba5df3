"""A server's address, and the key that may be sent to it."""

import os
import re
from urllib.parse import parse_qsl, urlsplit

from evenhand.core.errors import InputError

WHICH_ADDRESS = "the one that comes before /chat/completions, which usually ends in /v1"


class Address:
    def __init__(self, given: str) -> None:
        try:
            parts = urlsplit(given)
            is_whole = bool(parts.hostname) and parts.port != 0 and given.isprintable()
        except ValueError:
            is_whole = False
        if not is_whole:
            raise InputError("The address is no valid URL: write it as http://HOST:PORT/v1.")
        is_version = re.fullmatch(r"(api-version=[\w.-]+)?", parts.query)  # Azure needs one
        if "@" in parts.netloc or parts.fragment or not is_version:
            raise InputError(
                "The address holds a password or a query, which results would store: give it "
                "without, and name the key's environment variable with --api-key-env."
            )
        if parts.hostname == "huggingface.co":
            raise InputError(f"{given} is a page on the Hub: give the model's name alone.")
        path = parts.path.rstrip("/").removesuffix("/chat/completions")
        self.url = parts._replace(path=path, query="").geturl()
        """What comes before /chat/completions."""
        self.query = dict(parse_qsl(parts.query))
        on_azure = re.search(r"/openai/deployments/([^/]+)$", path)
        self.deployment = on_azure[1] if on_azure else None
        """The model that an address on Azure names."""

    def key(self, variable: str | None) -> str:
        """Return the key. OpenAI's own is sent to no other host, unless the user names it."""
        if variable is None:
            is_openai = urlsplit(self.url)[:2] == ("https", "api.openai.com")
            return os.environ.get("OPENAI_API_KEY", "").strip() if is_openai else ""
        key = os.environ.get(variable, "").strip()
        if not (key and key.isascii() and key.isprintable()):  # unquoted, as it may be the key
            raise InputError(
                "The variable that --api-key-env names is not set, or holds no key: give the "
                "variable's name, not the key."
            )
        return key
