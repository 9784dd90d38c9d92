"""Asking the company's OpenID provider who someone is, and which role that gives them.

Authlib runs the code flow. Each step reads the provider's configuration afresh, so the server
starts without the provider, and follows its changes of signing key at once.
"""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.flask_client import FlaskIntegration, FlaskOAuth2App
from joserfc.errors import ClaimError, JoseError

from graftwood.errors import UnavailableError
from graftwood.registry.keys import ROLES, seal
from graftwood.registry.names import MAX_LABEL
from graftwood.settings import Settings
from graftwood.web.responses import UnauthorizedError

TIMEOUT_SECONDS = 10
LEEWAY_SECONDS = 60  # by which the provider's clock may differ from ours
# The usual causes of a refusal, by the ID token's claim or by the error's code.
CAUSES = {
    "iss": "its ID token comes from another issuer",
    "aud": "its ID token is meant for another application",
    "azp": "its ID token is meant for another application",
    "nonce": "its ID token belongs to another sign-in",
    "exp": "its ID token has expired, or a clock is wrong",
    "invalid_grant": "it would not accept the code, which is old or has been used",
    "invalid_client": "it would not accept this server's client id and secret",
    "mismatching_issuer": "it calls itself by another issuer than GRAFTWOOD_OIDC_ISSUER",
}

Claims = Mapping[str, Any]
log = logging.getLogger(__name__)


def authorization_url(
    settings: Settings, callback: str, state: str, secret: str, *, anew: bool
) -> str:
    """Where a browser goes to sign in. The nonce and PKCE's verifier are derived from `secret`.

    With `anew`, the provider asks who is there even if it remembers an account.
    """
    with _provider(settings) as provider:
        scopes = ["openid", *settings.oidc_scopes.split()]
        if settings.oidc_claim in provider.server_metadata.get("scopes_supported", ()):
            scopes.append(settings.oidc_claim)  # Dex and Okta send `groups` only if asked
        made = provider.create_authorization_url(
            callback,
            scope=" ".join(dict.fromkeys(scopes)),
            state=state,
            **({"prompt": "login"} if anew else {}),
            nonce=seal(secret, "nonce"),
            code_verifier=seal(secret, "verifier"),
        )
        return str(made["url"])


def redeem(settings: Settings, callback: str, code: str, secret: str) -> Claims:
    """Exchange the code that a browser brought back for the person's verified claims."""
    with _provider(settings) as provider:
        verifier = seal(secret, "verifier")
        token = provider.fetch_access_token(callback, code=code, code_verifier=verifier)
        claims = provider.parse_id_token(
            token,
            seal(secret, "nonce"),
            # Unasked, Authlib takes any audience if `azp` names us.
            {"aud": {"essential": True, "value": str(settings.oidc_client_id)}},
            leeway=LEEWAY_SECONDS,
        )
        if not claims:
            raise AuthlibBaseError("missing_id_token", "It sent no ID token")
        is_whole = _claim(claims, settings.oidc_claim) is not None and "name" in claims
        if is_whole or "userinfo_endpoint" not in provider.server_metadata:
            return claims
        # Authlib checks that both are about one subject.
        return {**provider.userinfo(token={**token, "userinfo": claims}), **claims}


def role_of(settings: Settings, claims: Claims) -> str | None:
    """The highest role that any value of the person's claim is mapped to."""
    if settings.oidc_claim == "email" and claims.get("email_verified") not in (True, "true"):
        return None  # anyone may have typed that address
    found = _claim(claims, settings.oidc_claim)
    values = found if isinstance(found, list) else [found]
    roles = [role for value, role in settings.oidc_roles.items() if value in values]
    return max(roles, key=ROLES.index, default=None)


def name_of(claims: Claims) -> str:
    """What the history calls a person. The address tells namesakes apart."""
    name = claims.get("name")
    is_disowned = claims.get("email_verified") in (False, "false")  # it may be someone else's
    email = None if is_disowned else claims.get("email")
    account = email or claims.get("preferred_username") or claims["sub"]
    text = f"{str(name)[:100]} ({account})" if name and name != account else str(account)
    return "".join(each if each.isprintable() else " " for each in text[:MAX_LABEL])


def _claim(claims: Claims, name: str) -> Any:
    """The claim of that name, or else at that dotted path, as in `realm_access.roles`."""
    if name in claims:
        return claims[name]
    outer, _, rest = name.partition(".")
    return _claim(claims[outer], rest) if isinstance(claims.get(outer), dict) else None


@contextmanager
def _provider(settings: Settings) -> Iterator[FlaskOAuth2App]:
    """A client of the provider, whose failures become refusals that name their cause."""
    issuer = str(settings.oidc_issuer)
    provider = FlaskOAuth2App(
        FlaskIntegration("company"),
        client_id=settings.oidc_client_id,
        client_secret=settings.oidc_client_secret,
        server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"code_challenge_method": "S256", "default_timeout": TIMEOUT_SECONDS},
    )
    try:
        methods = provider.load_server_metadata().get("token_endpoint_auth_methods_supported")
        if settings.oidc_client_secret and methods and "client_secret_basic" not in methods:
            provider.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"
        yield provider
    except (AuthlibBaseError, JoseError) as error:
        log.warning("A company sign-in was refused: %r", str(error))
        cause = error.__cause__.claim if isinstance(error.__cause__, ClaimError) else error.error
        detail = f"The sign-in through {issuer} was refused: {CAUSES.get(str(cause), error)}."
        raise UnauthorizedError("sign_in_refused", detail) from error
    # The errors of Requests are OSErrors. The others come of an answer that is not OpenID's.
    except (OSError, ValueError, RuntimeError, AttributeError, LookupError, TypeError) as error:
        log.warning("The sign-in provider failed: %r", error)
        detail = (
            f"The sign-in provider {issuer} cannot be reached, or does not answer as OpenID "
            "Connect requires. The server's log has the cause. Try again, or sign in with a key."
        )
        raise UnavailableError("provider_unavailable", detail) from error
