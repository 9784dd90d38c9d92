"""What an evaluation says when a version's own rows are not stored."""

from sqlalchemy import select, update

from graftwood.jobs.submit import submit
from graftwood.registry import datasets, evaluations, versions
from graftwood.registry.records import Evaluation, Version
from tests.jobs.helpers import SIZES, upload
from tests.jobs.kinds.test_train import finish


def evaluate_without_dataset(backend, do, dataset, queue):
    finish(backend, queue())
    do(datasets.delete_dataset, dataset.id, True)
    other = upload(backend, SIZES + "99,red,large\n")
    finish(backend, submit(backend, "evaluate", "sizes", {"version": 1, "dataset": other.id}))
    return do(evaluations.list_evaluations, "sizes", 1).items[0]


def test_the_overlap_with_a_deleted_dataset_is_unknown(backend, do, dataset, queue):
    report = evaluate_without_dataset(backend, do, dataset, queue).metrics
    assert (report["held_out"], report["overlap"]) == (False, None)


def test_an_imported_versions_old_evaluation_is_shown_as_unknown(backend, do, dataset, queue):
    made = evaluate_without_dataset(backend, do, dataset, queue)
    old = {name: value for name, value in made.metrics.items() if name != "overlap"}
    old["held_out"] = True  # as release 0.1.0 stored it
    with backend.database.transaction() as session:
        session.execute(update(Evaluation).values(metrics=old, warnings=[]))
        session.execute(update(Version).values(dataset=None))
    (listed,) = do(evaluations.list_evaluations, "sizes", 1).items
    for shown in (listed, do(evaluations.get_evaluation, "sizes", 1, made.id)):
        assert (shown.metrics["held_out"], shown.metrics["overlap"]) == (False, None)
        assert shown.warnings == made.warnings
    assert do(evaluations.best_report, do(versions.get_version, "sizes", 1)) is None
    assert do(lambda session: session.scalar(select(Evaluation.metrics))) == old
