"""A version's page, and the pieces of it that load on demand."""

from flask import Blueprint

from graftwood.web.dashboard.version import page, short_rules, slider, steer, trying, viewer

VERSION = "/models/<name>/versions/<int:number>"

pages = Blueprint("version", __name__)
pages.add_app_template_global(short_rules.short_rules)

for tab in page.TABS.values():
    pages.get(VERSION + tab.path, defaults={"tab": tab.name})(page.show_version)
pages.get(f"{VERSION}/print")(page.show_report)
pages.get(f"{VERSION}/nodes")(viewer.list_nodes)
pages.get(f"{VERSION}/nodes/<int:node>")(viewer.show_node)
pages.get(f"{VERSION}/slider")(slider.show_slider)
pages.post(f"{VERSION}/steer/effect")(steer.show_effect)
pages.post(f"{VERSION}/steer/nodes")(steer.list_steered_nodes)
pages.post(f"{VERSION}/steer/nodes/<int:node>")(steer.show_steered_node)
pages.post(f"{VERSION}/try")(trying.try_version)
pages.get("/try")(trying.try_alone)
pages.post("/try")(trying.try_production)
