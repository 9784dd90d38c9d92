"""How a view gets at the application's shared objects, such as the database and the catalog."""

from contextlib import AbstractContextManager
from dataclasses import dataclass

from flask import current_app
from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.log.spool.shipper import Shipper
from graftwood.log.spool.spool import Spool
from graftwood.serving.catalog import Catalog
from graftwood.serving.traffic import Recorder
from graftwood.web.bounds import BodyWatch
from graftwood.web.predicting import PredictionHandler


@dataclass(frozen=True)
class Service:
    """The long-lived objects of one server process."""

    backend: Backend
    catalog: Catalog
    predictions: PredictionHandler
    recorder: Recorder
    bodies: BodyWatch
    spool: Spool
    shipper: Shipper

    def close(self) -> None:
        self.bodies.close()
        self.shipper.close()
        self.recorder.close()
        self.catalog.close()
        self.backend.close()


def service() -> Service:
    found: Service = current_app.extensions["graftwood"]
    return found


def transaction() -> AbstractContextManager[Session]:
    return service().backend.database.transaction()
