"""A running server, as the command line calls it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import httpx

from graftwood.cli.terminal import printable
from graftwood.errors import GraftwoodError, InputError, UnavailableError

Json = Mapping[str, Any]
"""An object that is sent to the API, or that it answers."""
TRY_LATER = (429, 502, 503, 504)


class Client(httpx.Client):
    """Calls a server's routes under /api/v1, and raises a refusal in the server's own words."""

    def __init__(self, url: str) -> None:
        key = os.environ.get("GRAFTWOOD_KEY", "").strip()
        if not (key and key.isascii() and key.isprintable()):
            raise InputError("missing_key", "Set GRAFTWOOD_KEY to a key of that server.")
        if not url.startswith(("http://", "https://")):
            raise InputError("invalid_option", "--url must start with http:// or https://.")
        try:
            super().__init__(
                base_url=f"{url.rstrip('/')}/api/v1",
                headers={"Authorization": f"Bearer {key}"},
                timeout=httpx.Timeout(600, connect=10),
            )
        except httpx.InvalidURL as error:
            raise InputError("invalid_option", f"--url: {error}.") from None

    def ask(self, method: str, path: str, **options: Any) -> httpx.Response:
        """The response, if it is a success."""
        where = self.base_url.netloc.decode()
        try:
            response = self.request(method, path, **options)
        except httpx.TransportError as error:
            raise UnavailableError("no_answer", f"No answer came from {where}.") from error
        if response.is_success:
            return response
        detail = f"{where} answered {response.status_code}, and not as Graftwood does."
        with suppress(ValueError, KeyError, TypeError):
            detail = printable(response.json()["detail"])
        kind = UnavailableError if response.status_code in TRY_LATER else GraftwoodError
        raise kind("refused", detail)

    def call(self, method: str, path: str, **options: Any) -> Any:
        """The JSON of a successful response."""
        try:
            return self.ask(method, path, **options).json()
        except ValueError:
            raise InputError("invalid_option", "--url does not lead to Graftwood.") from None

    def items(self, path: str) -> Iterator[dict[str, Any]]:
        """Every item of a list, over all its pages."""
        query: dict[str, Any] = {"limit": 1000}
        while True:
            page = self.call("GET", path, params=query)
            yield from page["items"]
            if not page["next"]:
                return
            query["cursor"] = page["next"]

    def signature(self, choice: str) -> dict[str, Any]:
        """The `model`, `version` and `features` of MODEL, MODEL@VERSION or MODEL@ALIAS."""
        model, _, which = choice.partition("@")
        query = {"version" if which.isdecimal() else "alias": which} if which else {}
        found: dict[str, Any] = self.call("GET", path_of(model, "features"), params=query)
        return found


def path_of(model: str, *parts: object) -> str:
    return "/".join(["/models", *(quote(str(part), safe="") for part in (model, *parts))])
