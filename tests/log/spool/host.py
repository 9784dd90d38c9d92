"""A machine with a spool, for the tests of shipping."""

import time
from contextlib import closing

import pytest
from sqlalchemy import select

from graftwood.log.spool.shipper import Shipper
from graftwood.log.spool.spool import Spool
from graftwood.log.store import shipping
from graftwood.registry.aliases import delete_alias
from graftwood.registry.deletion import delete_model
from graftwood.registry.records import Alias, Version
from graftwood.settings import Settings
from tests.log.helpers import entry, found

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


class Host:
    """One machine's spool, and the database that its processes ship to."""

    def __init__(self, folder, database, stack):
        self.folder, self.database, self._stack = folder, database, stack

    def do(self, function, *arguments, **options):
        with self.database.transaction() as session:
            return function(session, *arguments, **options)

    def spool(self, **settings):
        spool = Spool(Settings(spool=self.folder, **settings))
        self._stack.callback(spool.stream.unlock)
        self._stack.callback(spool.stop)
        return spool

    def shipper(self, spool=None):
        return self._stack.enter_context(closing(Shipper(self.database, spool or self.spool())))

    def ship(self):
        """As a server does that starts, and stops again."""
        with closing(self.shipper()) as shipper:
            shipper.flush()

    def version_id(self, model="loans", version=1):
        query = select(Version.id).filter_by(model=model, number=version)
        return self.do(lambda session: session.scalars(query).one())

    def answer(self, spool, *ids, model="loans", version=1, **options):
        entries = [entry(id, time.time(), version, **options) for id in ids]
        spool.append(model, entries, [self.version_id(model, version)])
        return entries

    def leave(self, *ids):
        """The stream of a process that answered each id in a request, and was killed."""
        spool = self.spool()
        for id in ids:
            self.answer(spool, id)
        return kill(spool)

    def ids(self, model="loans"):
        return [each.id for each in reversed(self.do(found, model=model))]

    def gaps(self, model="loans"):
        return [(gap["cause"], gap["entries"]) for gap in self.do(shipping.read_gaps, model)]

    def change(self, statement):
        self.do(lambda session: session.execute(statement))


def kill(spool):
    spool.seal()
    spool.stream.unlock()
    return spool.stream


def remove_model(session, model):
    for alias in session.scalars(select(Alias.name).filter_by(model=model)).all():
        delete_alias(session, model, alias)
    delete_model(session, model, force=True)
