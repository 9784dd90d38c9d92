import pytest

from graftwood.log.spool.shipper import store_shipment
from graftwood.registry.files.storage import mark_folder
from graftwood.registry.installation import ForeignStoreError
from tests.log.spool.host import on_sqlite


@on_sqlite
def test_a_shipper_that_wakes_after_a_take_over_deletes_nothing(host, monkeypatch):
    def store_late(*arguments):
        mark_folder(host.folder, "inst_heir", replace=True)
        store_shipment(*arguments)

    monkeypatch.setattr("graftwood.log.spool.shipper.SHIP_SECONDS", 3600)
    monkeypatch.setattr("graftwood.log.spool.shipper.store_shipment", store_late)
    stream = host.leave("a", "b")
    size = stream.size()
    with pytest.raises(ForeignStoreError, match="inst_heir"):
        host.ship()
    assert stream.size() == size > 0
