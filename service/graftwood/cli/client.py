"""A running server, as the command line calls it."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from graftwood.cli import flags
from graftwood.cli.terminal import printable
from graftwood.errors import GraftwoodError, InputError, UnavailableError

if TYPE_CHECKING:
    import httpx

Json = Mapping[str, Any]
"""An object that is sent to the API, or that it answers."""
TRY_LATER = (429, 502, 503, 504)


class Client(ExitStack):
    """Calls a server's routes under /api/v1, and raises a refusal in the server's own words."""

    def __init__(self, url: str) -> None:
        super().__init__()
        self._url = url

    @cached_property
    def _http(self) -> "httpx.Client":
        """Made at the first call, so that neither --help nor a usage error waits for httpx."""
        import httpx

        key = os.environ.get("GRAFTWOOD_KEY", "").strip()
        if not (key and key.isascii() and key.isprintable()):
            raise InputError("missing_key", "Set GRAFTWOOD_KEY to a key of that server.")
        if not self._url.startswith(("http://", "https://")):
            raise InputError("invalid_option", "--url must start with http:// or https://.")
        try:
            http = httpx.Client(
                base_url=f"{self._url.rstrip('/')}/api/v1",
                headers={"Authorization": f"Bearer {key}"},
                timeout=httpx.Timeout(600, connect=10),
            )
        except httpx.InvalidURL as error:
            raise InputError("invalid_option", f"--url: {error}.") from None
        return self.enter_context(http)

    def ask(self, method: str, path: str, **options: Any) -> "httpx.Response":
        """The response, if it is a success."""
        import httpx

        where = self._http.base_url.netloc.decode()
        try:
            response = self._http.request(method, path, **options)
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
        response = self.ask(method, path, **options)
        try:
            return response.json()
        except ValueError:
            raise InputError("invalid_option", "--url does not lead to Graftwood.") from None

    def items(self, path: str) -> Iterator[Any]:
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


def pass_server(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flag --url, and call it with `server`, a client of that address."""

    @flags.url
    @wraps(command)
    def run(url: str, **given: Any) -> None:
        with Client(url) as server:
            command(server=server, **given)

    return run


def path_of(model: str, *parts: object) -> str:
    return "/".join(["/models", *(quote(str(part), safe="") for part in (model, *parts))])
