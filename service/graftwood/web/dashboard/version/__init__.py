"""A version's page, and the pieces of it that load on demand."""

from flask import Blueprint

from graftwood.web.dashboard.version import nodes, page, printing, trying
from graftwood.web.dashboard.version.tabs import explore, steer
from graftwood.web.dashboard.version.tabs.table import TABS
from graftwood.web.dashboard.version.verdicts import verdict

VERSION = "/models/<name>/versions/<int:number>"

pages = Blueprint("version", __name__)
pages.add_app_template_filter(verdict)

for tab in TABS.values():
    pages.get(VERSION + tab.path, defaults={"tab": tab.name})(page.show_version)
pages.get(f"{VERSION}/print")(printing.show_report)
pages.get(f"{VERSION}/nodes")(nodes.list_nodes)
pages.get(f"{VERSION}/nodes/<int:node>")(nodes.show_node)
pages.get(f"{VERSION}/slider")(explore.show_slider)
pages.post(f"{VERSION}/steer/effect")(steer.show_effect)
pages.post(f"{VERSION}/steer/nodes")(steer.list_steered_nodes)
pages.post(f"{VERSION}/steer/nodes/<int:node>")(steer.show_steered_node)
pages.post(f"{VERSION}/try")(trying.try_version)
pages.get("/try")(trying.try_alone)
pages.post("/try")(trying.try_production)
