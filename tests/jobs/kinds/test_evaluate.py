"""What an evaluation says when a version's own rows are not stored."""

from graftwood.jobs.submit import submit
from graftwood.registry import datasets, evaluations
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
