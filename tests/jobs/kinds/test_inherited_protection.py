"""A model's new versions keep its protected columns, unless they are told otherwise."""

import orjson
import pytest

from graftwood.errors import InputError
from graftwood.jobs.submit import submit
from graftwood.registry import versions
from graftwood.versions.bundle import write_bundle
from graftwood.versions.importing import import_version
from tests.jobs.helpers import upload
from tests.jobs.kinds.test_table import run_to_end
from tests.web.api.test_protected import ASKED, ROWS


@pytest.fixture
def made(backend, do):
    def make(kind, text, model="m", **body):
        job = submit(backend, kind, model, {"dataset": upload(backend, text).id, **body})
        return do(versions.get_version, model, run_to_end(backend, do, job.id).result["version"])

    return make


def features_tested(version):
    return {each["feature"] for each in version.metrics["importance"]}


def test_later_trainings_keep_the_models_protected_columns(backend, made):
    rows = ROWS.write_csv()
    made("train", rows, **ASKED)
    lifted = made("train", rows, protected=[])
    warning = "This tree tests 'race', which version 1 protects."
    assert (features_tested(lifted), lifted.warnings) == ({"race", "debt"}, [warning])

    # The latest version protects nothing, but production still does.
    for version in (made("train", rows), made("compare", rows, folds=2, candidates=[{}])):
        assert {name: version.options[name] for name in ASKED} == ASKED
        assert (features_tested(version), version.warnings) == ({"debt"}, [])
        assert [each["column"] for each in version.metrics["cross_validation"]["groups"]] == [
            "race"
        ]

    renamed = ROWS.rename({"race": "origin"}).write_csv()
    with pytest.raises(InputError, match="lacks 'race', which version 4 protects"):
        made("train", renamed)
    assert features_tested(made("train", renamed, protected=["origin"])) == {"debt"}

    other = orjson.loads(write_bundle(backend, made("train", rows, model="other")))
    assert warning in import_version(backend, "m", other, None, None).warnings
