"""The application that a WSGI server loads: `graftwood.web.wsgi:app`."""

from graftwood.settings import Settings
from graftwood.web.app import create_app

app = create_app(Settings.from_environment())
