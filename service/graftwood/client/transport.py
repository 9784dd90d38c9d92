"""The HTTP side of the client: the key, retries, refusals and pages."""

import os
import time
import uuid
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

from graftwood.errors import (
    ConflictError,
    GraftwoodError,
    InputError,
    LimitError,
    NotFoundError,
    UnavailableError,
)

if TYPE_CHECKING:
    import httpx

RETRY_SECONDS = 60
REFUSALS: dict[int, type[GraftwoodError]] = {
    404: NotFoundError,
    409: ConflictError,
    413: LimitError,
    422: InputError,
    429: UnavailableError,
    502: UnavailableError,
    503: UnavailableError,
    504: UnavailableError,
}


def path_of(model: str, *parts: object) -> str:
    return "/".join(["/models", *(quote(str(part), safe="") for part in (model, *parts))])


class Transport:
    """Calls a server's routes under /api/v1, and raises a refusal in the server's own words.

    `url` and `key` default to GRAFTWOOD_URL and GRAFTWOOD_KEY. A request is tried again for up to
    `retry_seconds`. Other options, such as `verify` and `timeout`, go to `httpx.Client`.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        retry_seconds: float = RETRY_SECONDS,
        **http_options: Any,
    ) -> None:
        self.url = (url or os.environ.get("GRAFTWOOD_URL", "")).strip().rstrip("/")
        self._key = (os.environ.get("GRAFTWOOD_KEY", "") if key is None else key).strip()
        self.retry_seconds, self._http_options = retry_seconds, http_options
        self._has_answered = False

    @cached_property
    def _http(self) -> "httpx.Client":
        """Made at the first call, so that neither --help nor a usage error waits for httpx."""
        import httpx

        if not self.url:
            raise InputError("invalid_option", "Give the server's URL, or set GRAFTWOOD_URL.")
        if not (self._key and self._key.isascii() and self._key.isprintable()):
            raise InputError("missing_key", "Set GRAFTWOOD_KEY to a key of that server.")
        if not self.url.startswith(("http://", "https://")):
            raise InputError("invalid_option", "The URL must start with http:// or https://.")
        options = {"timeout": httpx.Timeout(600, connect=10), **self._http_options}
        try:
            http = httpx.Client(base_url=f"{self.url}/api/v1", **options)
        except httpx.InvalidURL as error:
            raise InputError("invalid_option", f"The URL cannot be used: {error}.") from None
        http.headers["Authorization"] = f"Bearer {self._key}"
        return http

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.url.rpartition('@')[2]}>"  # without a password

    def close(self) -> None:
        if http := vars(self).pop("_http", None):
            http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def ask(
        self,
        method: str,
        path: str,
        *,
        idempotent: bool = False,
        retry: bool = True,
        **options: Any,
    ) -> "httpx.Response":
        """The response, if it is a success. `options` are those of `httpx.request`.

        A request that was turned away is sent again. One that may have been carried out is sent
        again only if it is a GET or `idempotent`, which is for routes that take an Idempotency-Key.
        """
        import httpx

        if idempotent:
            options["headers"] = {"Idempotency-Key": uuid.uuid4().hex, **options.get("headers", {})}
        is_repeatable = idempotent or method == "GET"
        where, pause, deadline = self._http.base_url.netloc.decode(), 0.25, None
        while True:
            wait, cause = pause, None
            try:
                response = self._http.request(method, path, **options)
            except httpx.TransportError as error:
                refusal: GraftwoodError
                refusal = UnavailableError("no_answer", f"No answer came from {where}.")
                is_unsent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
                # An address that has never answered is more likely mistyped than restarting.
                may_retry, cause = self._has_answered and (is_repeatable or is_unsent), error
            else:
                self._has_answered = True
                if response.is_success:
                    return response
                refusal = _refusal(response, where)
                may_retry = _may_retry(response.status_code, refusal.code, is_repeatable)
                wait = max(pause, _retry_after(response))
            deadline = deadline or time.monotonic() + self.retry_seconds
            if not (retry and may_retry) or time.monotonic() + wait > deadline:
                raise refusal from cause
            time.sleep(wait)
            pause = min(2 * pause, 5)

    def call(self, method: str, path: str, **options: Any) -> Any:
        """The JSON of a successful response."""
        response = self.ask(method, path, **options)
        try:
            return response.json()
        except ValueError:
            raise InputError("invalid_option", "The URL does not lead to Graftwood.") from None

    def items(self, path: str, **query: Any) -> Iterator[Any]:
        """Every item of a list, over all its pages."""
        query = {"limit": 1000, **query}
        while True:
            page = self.call("GET", path, params=query)
            yield from page["items"]
            if not page["next"]:
                return
            query["cursor"] = page["next"]


def _refusal(response: "httpx.Response", where: str) -> GraftwoodError:
    status = response.status_code
    try:
        problem = response.json()
        return REFUSALS.get(status, GraftwoodError)(str(problem["code"]), str(problem["detail"]))
    except (ValueError, KeyError, TypeError):
        kind = REFUSALS[status] if status in (413, 429, 502, 503, 504) else GraftwoodError
        return kind("not_graftwood", f"{where} answered {status}, and not as Graftwood does.")


def _may_retry(status: int, code: str, is_repeatable: bool) -> bool:
    if status == 429:
        return code != "too_many_wrong_keys"  # waiting does not mend the key
    if status == 503 and code != "not_graftwood":
        return True
    # A proxy also answers so when the server did the work and its reply was lost.
    return is_repeatable and status in (502, 503, 504)


def _retry_after(response: "httpx.Response") -> float:
    """The seconds that `Retry-After` asks for, as a number or as a date."""
    from email.utils import parsedate_to_datetime

    asked: str = response.headers.get("Retry-After", "0")
    try:
        return float(asked)
    except ValueError:
        try:
            return parsedate_to_datetime(asked).timestamp() - time.time()
        except ValueError:
            return 0
