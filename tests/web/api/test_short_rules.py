"""A class's short rules, with their figures on the rows that a version still has."""

from tests.web.api.test_evaluation import loans, run, send

SMALL = {"growth": {"algorithm": "compact", "guided": False}, "class_weights": "balanced"}


def rules(admin, version, **options):
    return admin.get(f"{version}/export", params={"format": "rules", "class": "1", **options})


def test_short_rules_are_measured_on_training_and_held_out_rows(admin, new_name, refused):
    version = admin.train(new_name, send(admin, loans(0)), holdout={"fraction": 0.25}, **SMALL)
    text = rules(admin, version).text
    assert 'IF "debt" > 7.5 THEN "1"' in text
    assert ("# Training rows: 450 at" in text, "# Held-out rows: 150 at" in text) == (True, True)
    refused(rules(admin, version, format="dot"), 422, "class", "rules")
    refused(rules(admin, version, **{"class": "2"}), 422, "not a class")


def test_a_later_evaluation_gives_held_out_rows_and_an_import_has_none(admin, new_name):
    version = admin.train(new_name, send(admin, loans(0)), **SMALL)
    assert "Held-out rows" not in rules(admin, version).text
    run(admin, f"{version}/evaluate", dataset=send(admin, loans(1, 300))["id"])
    assert "# Held-out rows: 300 at" in rules(admin, version).text
    admin.call("POST", f"/models/{new_name}/versions", admin.call("GET", f"{version}/tree"))
    text = rules(admin, f"/models/{new_name}/versions/2").text
    assert ('THEN "1"' in text, "Training rows" in text) == (True, False)
