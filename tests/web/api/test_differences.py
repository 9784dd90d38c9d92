"""Later evaluations, the paired test and notes, through the API."""

from tests.web.conftest import PARCELS

HEADER, *ROWS = PARCELS.splitlines()


def upload(admin, rows, header=HEADER):
    return admin.upload(file=("rows.csv", "\n".join([header, *rows]).encode()))["id"]


def test_a_comparison_says_what_each_figure_was_measured_on(admin, parcels, new_name):
    first = admin.train(new_name, parcels)
    second = admin.train(new_name, parcels, growth={"max_depth": 1})
    new = [row.replace("0,", "1,").replace("5,", "6,") for row in ROWS]
    some, others = upload(admin, new[::2]), upload(admin, new[1::2])

    def evaluate(version, dataset):
        admin.wait(admin.call("POST", f"{version}/evaluate", {"dataset": dataset}))

    def diff(**query):
        return admin.call("GET", f"/models/{new_name}/diff", params={"from": 1, "to": 2} | query)

    evaluate(first, parcels["id"])
    assert admin.call("GET", first)["held_out"] is None
    evaluate(first, some)
    evaluate(second, others)
    listed = admin.call("GET", f"/models/{new_name}/versions")["items"]
    assert [each["held_out"]["dataset"] for each in listed] == [others, some]
    assert diff()["held_out"]["same_rows"] is False
    evaluate(first, others)
    held_out = diff()["held_out"]
    assert (held_out["same_rows"], held_out["from"]["dataset"]) == (True, others)

    paired = diff(dataset=others)["paired"]
    right = paired["both_right"] + paired["only_to_right"]
    assert right / paired["rows"] == held_out["to"]["accuracy"]
    assert paired["held_out"] == {"from": True, "to": True}
    paired = diff(dataset=upload(admin, ROWS[1::2]))["paired"]
    assert paired["training_rows"] == {"from": len(ROWS[1::2]), "to": len(ROWS[1::2])}
    assert paired["held_out"] == {"from": False, "to": False}

    names, *cells = (line.rpartition(",")[0] for line in (HEADER, *ROWS))
    unlabelled = diff(dataset=upload(admin, cells, names))
    assert (unlabelled["paired"], unlabelled["rows"]["rows"]) == (None, len(ROWS))
    assert "has no column" in unlabelled["why_unpaired"]


def test_versions_with_a_holdout_are_paired_on_it(admin, parcels, new_name):
    def diff(to):
        query = {"from": 1, "to": to, "dataset": parcels["id"]}
        return admin.call("GET", f"/models/{new_name}/diff", params=query)

    admin.train(new_name, parcels, holdout={"fraction": 0.4})
    admin.train(new_name, parcels, holdout={"fraction": 0.4}, max_leaves=1)
    paired, report = diff(2)["paired"], diff(2)["held_out"]["to"]
    assert (paired["holdout"], paired["held_out"]) == (True, {"from": True, "to": True})
    assert paired["rows"] == report["rows"] < len(ROWS)
    assert (paired["both_right"] + paired["only_to_right"]) / paired["rows"] == report["accuracy"]

    admin.train(new_name, parcels)
    paired = diff(3)["paired"]
    assert paired["training_rows"]["to"] == paired["rows"] == report["rows"]


def test_a_second_note_does_not_destroy_the_first(admin, parcels, new_name):
    path = f"{admin.train(new_name, parcels)}/note"
    admin.call("PUT", path, {"note": "first", "expected": ""})
    late = admin.put(path, json={"note": "second", "expected": ""})
    assert (late.status_code, late.json()["code"]) == (409, "note_changed")
    assert "first" in late.json()["detail"]
    admin.call("PUT", path, {"note": "second", "expected": "first"})
    admin.call("PUT", path, {"note": "third"})
    events = admin.call("GET", f"/history?model={new_name}")["items"]
    assert [e["text"] for e in events if e["action"] == "noted"] == ["third", "second", "first"]
