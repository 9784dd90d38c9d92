"""Uploading a file, looking it over, and training on it."""

import re
from pathlib import PurePath

from flask import Blueprint, Response, render_template, request

from graftwood.datasets import stored
from graftwood.datasets.stored import columns_of, load_dataset
from graftwood.declaration import fields_of
from graftwood.errors import InputError, LimitError
from graftwood.ingest.labelled import choose_columns, default_target, looks_continuous, target_rows
from graftwood.ingest.options import CHOICES, COLUMN_TYPES
from graftwood.ingest.typed import default_keep_together
from graftwood.registry import datasets, models
from graftwood.registry.datasets import uses_of
from graftwood.trees.options.recipe import GROWTH_OPTIONS, METHODS, PRUNING_OPTIONS
from graftwood.trees.options.request import TrainingOptions
from graftwood.versions.training.advice import rare_classes
from graftwood.web.access import may_rename, requires
from graftwood.web.context import service, transaction
from graftwood.web.responses import json_response

pages = Blueprint("datasets", __name__)
PREVIEW_ROWS = 8
NUMBERED = re.compile(r"(.*) \(([0-9]{1,6})\)")
"""The name of a dataset that was read again, such as `loans.csv (2)`."""
LONGEST_STEM = 240  # leaves room in a name for its number


@pages.get("/datasets")
@requires("edit")
def list_datasets() -> str:
    with transaction() as session:
        page = datasets.list_datasets(session, request.args.get("cursor"), 50)
    return render_template(
        "datasets/list.html",
        page=page,
        choices=CHOICES,
        types=COLUMN_TYPES,
        origin_of=datasets.origin_of,
    )


@pages.get("/datasets/<dataset_id>")
@requires("edit")
def show_dataset(dataset_id: str) -> str:
    dataset = stored.find(backend := service().backend, dataset_id)
    origin, (stem, _) = datasets.origin_of(dataset), _split_number(dataset.name)
    with transaction() as session:
        parents = datasets.find_datasets(session, [origin.parent]) if origin.parent else {}
        numbers = [_split_number(each)[1] for each in datasets.names_of_upload(session, dataset)]
        uses = uses_of(session, dataset.id)
        others = datasets.list_datasets(session).items
        names = [model.name for model in models.list_models(session).items]
    return render_template(
        "datasets/page.html",
        dataset=dataset,
        columns=stored.profile_columns(backend, dataset),
        rows=stored.preview_rows(backend, dataset, 0, PREVIEW_ROWS),
        others=[each for each in others if each.id != dataset.id],
        models=names,
        model=_model_name(stem),
        target=default_target(columns_of(dataset)),
        identifier=default_keep_together(columns_of(dataset)),
        continuous=[each.name for each in columns_of(dataset) if looks_continuous(each)],
        origin=origin,
        parent=next(iter(parents.values()), None),
        stem=stem[:LONGEST_STEM],
        next_number=max(numbers, default=1) + 1,
        uses=uses,
        may_rename=may_rename(dataset),
        types=COLUMN_TYPES,
        choices=CHOICES,
        growth=GROWTH_OPTIONS,
        pruning=PRUNING_OPTIONS,
        methods=METHODS,
        options=fields_of(TrainingOptions),
    )


@pages.get("/datasets/<dataset_id>/classes")
@requires("edit")
def list_classes(dataset_id: str) -> Response:
    """The classes that a column would have as the target, and the shares of the rare ones.

    The form asks `quietly` about each target that is chosen, and one that is unfit has no classes.
    """
    dataset = stored.find(backend := service().backend, dataset_id)
    limits, name = backend.settings.limits, request.args.get("target")
    try:
        target, _ = choose_columns(columns_of(dataset), name, [], limits, None)
        table = target_rows(
            load_dataset(backend, dataset, only={target.name}), target, limits
        ).table
    except (InputError, LimitError):
        if "quietly" not in request.args:
            raise
        return json_response({"classes": [], "rare": []})
    classes, shares = table.target.outputs[0].labels, table.sums() / len(table)
    rare = [{"class": classes[at], "share": float(shares[at])} for at in rare_classes(table)]
    return json_response({"classes": classes, "rare": rare})


@pages.get("/datasets/<dataset_id>/deletion")
@requires("admin")
def ask_about_deletion(dataset_id: str) -> Response:
    """What to ask before deleting, and whether a yes to it must be sent with `force`."""
    with transaction() as session:
        dataset = datasets.get_dataset(session, dataset_id)
        uses = uses_of(session, dataset.id)
    lines = [f"Delete {dataset.name} for good?", *(uses.sentences() or ["Nothing depends on it."])]
    return json_response({"question": "\n\n".join(lines), "force": bool(uses.grown)})


def _split_number(name: str) -> tuple[str, int]:
    found = NUMBERED.fullmatch(name)
    return (found[1], int(found[2])) if found else (name, 1)


def _model_name(file_name: str) -> str:
    stem = PurePath(file_name.lower().removesuffix(".gz")).stem
    return re.sub(r"[^a-z0-9]+", "-", stem).strip("-")[:64] or "model"
