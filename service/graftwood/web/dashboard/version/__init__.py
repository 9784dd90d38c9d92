"""A version's page, and the pieces of it that load on demand. `tabs.py` lists its tabs."""

from flask import Blueprint

from graftwood.web.dashboard.verdicts import verdict
from graftwood.web.dashboard.version import nodes, page, printing, sizes, steer, trying
from graftwood.web.dashboard.version.tabs import TABS

VERSION = "/models/<name>/versions/<int:number>"

pages = Blueprint("version", __name__)
pages.add_app_template_filter(verdict)

for tab in TABS.values():
    pages.get(VERSION + tab.path, defaults={"tab": tab.name})(page.show_version)
pages.get(f"{VERSION}/print")(printing.show_report)
pages.get(f"{VERSION}/nodes")(nodes.list_nodes)
pages.get(f"{VERSION}/nodes/<int:node>")(nodes.show_node)
pages.get(f"{VERSION}/slider")(sizes.show_slider)
pages.post(f"{VERSION}/steer/effect")(steer.show_effect)
pages.post(f"{VERSION}/steer/nodes")(steer.list_steered_nodes)
pages.post(f"{VERSION}/steer/nodes/<int:node>")(steer.show_steered_node)
pages.post(f"{VERSION}/try")(trying.try_version)
pages.get("/try")(trying.try_alone)
pages.post("/try")(trying.try_production)
