"""A server's address, and the key that may be sent to it."""

import os
import re
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

from evenhand.core.errors import InputError

WHICH_ADDRESS = "the one that comes before /chat/completions, which usually ends in /v1"


@dataclass(frozen=True)
class Address:
    url: str
    """What comes before /chat/completions."""
    query: dict[str, str]

    @classmethod
    def of(cls, given: str) -> "Address":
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
        path = parts.path.rstrip("/").removesuffix("/chat/completions")
        if parts.hostname == "huggingface.co":
            raise InputError(f"{given} is a page on the Hub: give the model's name alone.")
        return cls(parts._replace(path=path, query="").geturl(), dict(parse_qsl(parts.query)))

    @property
    def deployment(self) -> str | None:
        """The model that an address on Azure names."""
        found = re.search(r"/openai/deployments/([^/]+)$", self.url)
        return found[1] if found else None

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
