"""Verifying a `rediss://` broker's certificate, which kombu does not do unless it is asked to."""

import ssl
from urllib.parse import parse_qs, urlencode, urlsplit

from graftwood.errors import InputError, UnavailableError
from graftwood.settings import Settings


class UntrustedBrokerError(UnavailableError):
    """The broker answers, but its certificate is refused. Waiting will not mend that."""


def with_verification(url: str, settings: Settings) -> str:
    """Add to a URL the TLS options that it lacks.

    They go in the URL because kombu drops `broker_use_ssl` whole if the URL has one `ssl_` option.
    """
    if not url.startswith("rediss://"):
        return url
    query = urlsplit(url).query
    given = parse_qs(query)
    options = {name: value for name, value in _options(settings).items() if name not in given}
    return f"{url.removesuffix('?')}{'&' if query else '?'}{urlencode(options)}" if options else url


def certificate_refusal(error: BaseException | None) -> UntrustedBrokerError | None:
    """The error to give for a failure to connect, if the certificate caused it."""
    while error is not None:
        if isinstance(error, ssl.SSLCertVerificationError):
            return UntrustedBrokerError(
                "broker_unavailable",
                f"The broker's certificate was refused: {error.verify_message.rstrip('.')}. "
                "Use the host name that it was issued for, and set GRAFTWOOD_BROKER_CA to the "
                "file of the authority that signed it. To connect without verifying, set "
                "GRAFTWOOD_BROKER_VERIFY=false. `ssl_` options in the URL override both.",
            )
        error = error.__cause__ or error.__context__
    return None


def _options(settings: Settings) -> dict[str, str]:
    if not settings.broker_verify:
        return {"ssl_cert_reqs": "none"}
    options = {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"}
    if settings.broker_ca is None:
        return options
    try:
        ssl.create_default_context(cafile=settings.broker_ca)
    except OSError as error:
        detail = f"GRAFTWOOD_BROKER_CA must name a PEM file of certificates: {error.strerror}."
        raise InputError("invalid_setting", detail) from error
    return options | {"ssl_ca_certs": str(settings.broker_ca)}
