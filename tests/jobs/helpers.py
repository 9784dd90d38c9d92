from contextlib import closing, contextmanager

from graftwood.backend import Backend
from graftwood.datasets.upload import upload_dataset
from graftwood.jobs import ledger
from graftwood.settings import Settings
from tests.registry.helpers import run
from tests.support.schema import migrate_quickly

SIZES = "x,colour,size\n" + "".join(
    f"{2 * x},{('red', 'blue')[x % 2]},{'small' if x < 20 else 'large'}\n" for x in range(40)
)


@contextmanager
def open_backend(**settings):
    with closing(Backend(Settings(**settings))) as backend:
        migrate_quickly(backend.database)
        yield backend


def upload(backend, text=SIZES):
    path = backend.settings.home / "upload"
    path.write_text(text)
    return upload_dataset(backend, path, "table.csv")


def look(backend, job):
    return run(backend.database, ledger.get_job, job.id)
