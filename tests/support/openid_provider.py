"""A company's OpenID provider: Django OAuth Toolkit, which shares no code with our Authlib client.

Its arguments are its port and the client's redirect address. It demands PKCE and the client's
secret. Every account's password is `PASSWORD`, and some accounts get ID tokens that are at fault.
"""

import sys

import django
from django.conf import settings
from django.core.management import call_command
from jwcrypto.jwk import JWK

PASSWORD = "correct horse"
ADA = {"name": "Ada Løvlie", "email": "ada@example.com", "groups": ["staff", "model-risk"]}
ACCOUNTS = {
    "ada": ADA,
    "bo": {"name": "Bo Chen", "email": "bo@example.com", "groups": ["analysts"]},
    "cy": {"name": "Cy <b>Okafor</b>", "email": "cy@example.com", "groups": ["staff"]},
    "wrong-issuer": ADA | {"iss": "http://localhost/another"},
    "wrong-audience": ADA | {"aud": "another"},
    "wrong-nonce": ADA | {"nonce": "another"},
    "expired": ADA | {"exp": 1_000_000_000},
}
LOGIN = '<link rel="icon" href="data:,"><form method="post">{% csrf_token %}{{ form }}<button>Go'

port, callback = sys.argv[1:]
pages = ("django.template.loaders.locmem.Loader", {"registration/login.html": LOGIN})
settings.configure(
    SECRET_KEY="only for tests",
    ALLOWED_HOSTS=["localhost"],
    ROOT_URLCONF=__name__,
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "provider.db"}},
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "oauth2_provider"],
    MIGRATION_MODULES=dict.fromkeys(["auth", "contenttypes", "oauth2_provider"]),  # to start sooner
    PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],  # likewise
    SESSION_ENGINE="django.contrib.sessions.backends.signed_cookies",
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
    ],
    TEMPLATES=[
        {
            "BACKEND": "django.template.backends.django.DjangoTemplates",
            "OPTIONS": {"loaders": [pages]},
        }
    ],
    OAUTH2_PROVIDER={
        "OIDC_ENABLED": True,
        "OIDC_RSA_PRIVATE_KEY": JWK.generate(kty="RSA").export_to_pem(True, None).decode(),
        "PKCE_REQUIRED": True,
        "AUTHORIZATION_CODE_EXPIRE_SECONDS": 600,
        "SCOPES": {name: name for name in ("openid", "profile", "email", "groups")},
        "OAUTH2_VALIDATOR_CLASS": f"{__name__}.Claims",
    },
)
django.setup()

# Django lets these be imported only now.
from django.contrib.auth.models import User  # noqa: E402
from django.contrib.auth.views import LoginView  # noqa: E402
from django.urls import include, path  # noqa: E402
from oauth2_provider.models import Application  # noqa: E402
from oauth2_provider.oauth2_validators import OAuth2Validator  # noqa: E402


class Claims(OAuth2Validator):
    oidc_claim_scope = OAuth2Validator.oidc_claim_scope | {"groups": "groups"}

    def get_additional_claims(self, request):
        return ACCOUNTS[request.user.username]

    def get_id_token_dictionary(self, token, token_handler, request):
        claims, expiry = super().get_id_token_dictionary(token, token_handler, request)
        faults = {k: v for k, v in ACCOUNTS[request.user.username].items() if k not in ADA}
        return claims | faults, expiry


urlpatterns = [
    path("accounts/login/", LoginView.as_view()),
    path("o/", include("oauth2_provider.urls")),
]

call_command("migrate", run_syncdb=True, verbosity=0)
for name in ACCOUNTS:
    User.objects.create_user(name, password=PASSWORD)
Application.objects.create(
    client_id="graftwood",
    client_secret="hunter2",
    client_type="confidential",
    authorization_grant_type="authorization-code",
    algorithm="RS256",
    redirect_uris=callback,
    skip_authorization=True,
)
call_command("runserver", f"127.0.0.1:{port}", use_reloader=False, skip_checks=True)
