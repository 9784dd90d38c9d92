"""The tab that prunes a version again: the slider, which it loads on demand."""

from flask import render_template

from graftwood.registry.records import Dataset, Version
from graftwood.web.access import requires
from graftwood.web.context import service, transaction
from graftwood.web.dashboard.version.slider import slider_of
from graftwood.web.dashboard.version.subject import find_version


@requires("edit")
def show_slider(name: str, number: int) -> str:
    from graftwood.versions import inspecting

    version = find_version(name, number)
    path = inspecting.pruning_path(service().backend, name, number)
    slider, test_is_gone = slider_of(version, path), _test_is_gone(version)
    if test_is_gone:  # A prune job would otherwise inherit it, and be refused.
        for stop in slider.stops:
            stop["request"]["test_dataset"] = None
    return render_template(
        "version/slider.html", version=version, slider=slider, test_is_gone=test_is_gone
    )


def _test_is_gone(version: Version) -> bool:
    test = version.options.get("test_dataset")
    with transaction() as session:
        return test is not None and session.get(Dataset, test) is None
