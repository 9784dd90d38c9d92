"""Models, their versions and aliases, and two versions side by side."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from flask import Blueprint, redirect, render_template, request, url_for
from sqlalchemy.orm import Session
from werkzeug import Response

from graftwood.errors import ConflictError, InputError, NotFoundError
from graftwood.log.store import logs
from graftwood.registry import aliases, datasets, deletion, history, models, versions
from graftwood.registry.evaluations import best_reports, held_out_reports
from graftwood.registry.keys import names_of
from graftwood.registry.records import Dataset, Version
from graftwood.versions.differences import DiffJson, DiffQuery, compare_versions
from graftwood.web.access import caller, requires
from graftwood.web.api.arguments import load
from graftwood.web.context import service, transaction
from graftwood.web.dashboard.guards import Guards, guards_for

pages = Blueprint("models", __name__)
MOST_ROWS_UNASKED = 50_000


@pages.get("/")
@pages.get("/models")
@requires("predict")
def list_models() -> str | Response:
    if not caller().has_role("edit"):
        return redirect(url_for("dashboard.version.try_alone"))
    with transaction() as session:
        page = models.list_models(session, request.args.get("cursor"), 50)
        named = aliases.aliases_of(session, [model.name for model in page.items])
        shown = {
            name: versions.get_version(session, name, at.get("production", at["latest"]))
            for name, at in named.items()
            if at
        }
        reports = best_reports(session, shown.values())
    return render_template(
        "models/list.html", page=page, aliases=named, shown=shown, reports=reports
    )


@pages.get("/models/<name>")
@requires("edit")
def show_model(name: str) -> str:
    with transaction() as session:
        page = versions.list_versions(session, name, request.args.get("cursor"), 50)
        events = history.list_events(session, limit=8, model=name).items
        every = {each.number: each for each in versions.every_version(session, name)}
        guards, reports = guards_for(session, name), best_reports(session, page.items)
        return render_template(
            "models/page.html",
            name=name,
            page=page,
            every=every,
            usual=_usual_pair(list(every), guards) if every else None,
            guards=guards,
            questions={
                alias: {number: guards.before_moving(alias, each) for number, each in every.items()}
                for alias in guards.rollback_targets
            },
            expecting={alias: guards.expecting(alias) for alias in guards.rollback_targets},
            obstacle=deletion.obstacle_to_deleting(session, name),
            logged=logs.state(session, name)["entries"],
            reports=reports,
            dataset_names=_dataset_names(session, (r.dataset for r in reports.values() if r)),
            events=events,
            names=names_of(session, (event.actor for event in events)),
        )


@pages.get("/models/<name>/diff")
@requires("edit")
def show_diff(name: str) -> str | Response:
    with transaction() as session:
        numbers = [each.number for each in versions.every_version(session, name)]
        if not numbers:
            return redirect(url_for(".show_model", name=name))
        guards = guards_for(session, name)
        given = {key: value for key, value in request.args.items() if value}
        query = load(DiffQuery, _usual_pair(numbers, guards) | given, "query")
        sides = [versions.get_version(session, name, number) for number in (query.old, query.new)]
        dataset = query.dataset or _test_dataset(session, sides)
    diff, refusal = _compare(name, replace(query, dataset=dataset))
    with transaction() as session:
        stored = datasets.list_datasets(session).items
        measured = (diff["held_out"]["from"], diff["held_out"]["to"])
        named = [dataset, *(each["dataset"] for each in measured if each)]
        for side in sides:
            options = side.options
            named += [side.dataset, options.get("test_dataset"), options.get("pruning_dataset")]
        own = _datasets(session, named)
    return render_template(
        "models/diff.html",
        name=name,
        diff=diff,
        refusal=refusal,
        sides=sides,
        numbers=numbers,
        guards=guards,
        chosen=dataset,
        datasets={each.id: each for each in (*stored, *own)}.values(),
        dataset_names={each.id: each.name for each in own},
    )


@pages.app_template_global()
def other_rows(version: Version, stored: Iterable[Dataset]) -> str | None:
    """The first other dataset with the version's target and most of its features, or its own.

    The target alone would not do, since a file of outcomes has that too.
    """
    with transaction() as session:
        signature = versions.read_document(session, version.id, "signature")
    features = {each["name"] for each in signature["features"]}
    for each in stored:
        columns = {column["name"] for column in each.columns}
        suits = version.options["target"] in columns and 2 * len(columns & features) >= len(
            features
        )
        if suits and each.id != version.dataset:
            return each.id
    return version.dataset


def _usual_pair(numbers: list[int], guards: Guards) -> dict[str, str]:
    """The versions to compare by default: production and the newest other, or the two newest.

    `numbers` has the newest first.
    """
    old = guards.aliases.get(aliases.PRODUCTION) or min(numbers[:2])
    new = next((number for number in numbers if number != old), old)
    return {"from": str(old), "to": str(new)}


def _test_dataset(session: Session, sides: list[Version]) -> str | None:
    """A dataset that either version was tested on, if it is small enough to read unasked."""
    reports = held_out_reports(session, sides)
    tests = [
        each.dataset or side.dataset  # A holdout's report names no dataset.
        for side in sides
        for each in reports[side.id]
        if each.source != "cross_validation"
    ]
    small = {each.id for each in _datasets(session, tests) if each.rows <= MOST_ROWS_UNASKED}
    unseen = small - {side.dataset for side in sides if not side.options.get("holdout")}
    return next((each for each in tests if each in unseen), None)


def _compare(name: str, query: DiffQuery) -> tuple[DiffJson, str | None]:
    """The comparison and, if the dataset does not suit it, why. The rest is still worth showing."""
    backend = service().backend
    try:
        return compare_versions(backend, name, query), None
    except (InputError, NotFoundError, ConflictError) as error:
        return compare_versions(backend, name, replace(query, dataset=None)), error.detail


def _datasets(session: Session, ids: Iterable[str | None]) -> Sequence[Dataset]:
    """The datasets with these ids, less any that were deleted."""
    return list(datasets.find_datasets(session, filter(None, ids)).values())


def _dataset_names(session: Session, ids: Iterable[str | None]) -> dict[str, str]:
    return {each.id: each.name for each in _datasets(session, ids)}
