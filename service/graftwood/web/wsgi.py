"""The application that a WSGI server loads: `graftwood.web.wsgi:app`."""

import gc
from multiprocessing.util import Finalize

from graftwood.logs import configure_logs
from graftwood.settings import Settings
from graftwood.web.app import create_app

settings = Settings.from_environment()
configure_logs(settings)
app = create_app(settings)
gc.freeze()  # Shipping log entries sets off collections, which would each walk all that is loaded.
# To write the last entries and counts. Unlike `atexit`, these also run as a forked child ends.
Finalize(None, app.extensions["graftwood"].shipper.close, exitpriority=1)
Finalize(None, app.extensions["graftwood"].recorder.close, exitpriority=0)
