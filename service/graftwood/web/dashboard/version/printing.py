"""What Print gives: a version's report, as a page."""

from graftwood.web.access import requires
from graftwood.web.dashboard.version.subject import find_version


@requires("edit")
def show_report(name: str, number: int) -> str:
    from graftwood.web.dashboard.report import render_report  # which imports this package

    return render_report(find_version(name, number), as_page=True)
