"""The short rules on a version's page and in its report, and who approved a first version."""

import html
import re

from tests.web.conftest import PARCELS


def section(page, name):
    """The text of one section of a page."""
    assert page.status_code == 200, page.text
    inside = re.search(rf'<section[^>]*id="{name}">(.*?)</section>', page.text, re.DOTALL)[1]
    text = re.sub(r"<[^>]*>", "", re.sub(r"<t[dh]\b", r" \g<0>", inside))
    return " ".join(html.unescape(text).split())


def test_the_tab_and_the_report_word_the_same_rules(service, admin, model):
    version = f"{model}/versions/1"
    tab = section(admin.get(f"{service.url}{version}/rules?class=late"), "short-rules")
    assert "Answer “late” if any of these 2 rules holds. Otherwise answer “on time”." in tab
    assert "weather = storm 50.0% 10 100.0%" in tab
    assert "cover 65.0% of the 20 training rows, and find 100.0%" in tab
    assert "no figures on held-out rows" in tab

    rarer = section(admin.get(f"{service.url}{version}/rules"), "short-rules")
    report = section(admin.get(f"{version}/export?format=report"), "short-rules")
    assert "Answer “on time” if this rule holds" in report
    assert report.removeprefix("Short rules ") in rarer


def test_held_out_figures_stand_beside_the_training_ones(service, admin, new_name):
    rows = PARCELS.replace("storm", "<b>storm").splitlines()
    many = [f"{row.replace(',', f',{n}', 1)}" for n in ("", "0") for row in rows[1:]]
    dataset = admin.upload(file=("parcels.csv", "\n".join([rows[0], *many]).encode()))
    version = admin.train(new_name, dataset, holdout={"fraction": 0.3})
    page = admin.get(f"{service.url}{version}/rules?class=late")
    assert "of the 12 held-out rows" in section(page, "short-rules")
    assert "<b>storm" not in page.text


def test_an_imported_tree_has_rules_without_figures(service, admin, unlogged):
    page = admin.get(f"{service.url}/models/{unlogged}/versions/1/rules?class=late")
    assert "weather = storm" in section(page, "short-rules")
    assert "%" not in section(page, "short-rules")


def test_a_first_version_is_approved_only_if_production_was_asked_for(admin, parcels, new_name):
    def history(name, **options):
        version = admin.train(name, parcels, **options)
        [move] = admin.call("GET", f"/models/{name}/aliases/production/history")["items"]
        report = admin.get(f"{version}/export?format=report")
        return move["actor"], admin.call("GET", version)["created_by"], section(report, "history")

    actor, _, words = history(new_name, promote="staging")
    assert actor == "automatic"
    assert "automatic 1 Became production as the model's first version, with no one's" in words
    assert "Promoted version 1 to staging" in words
    assert "Promoted version 1 to production" not in words

    actor, trainer, words = history(f"{new_name}-asked", promote="production")
    assert actor == trainer
    assert "Promoted version 1 to production" in words
