"""How the pages word what users named."""

from graftwood.ingest.labelled import training_table
from graftwood.ingest.read import read_upload
from graftwood.trees.inspection.explanation import branch
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.training import train
from graftwood.web.dashboard.wording import step_label


def test_a_path_changes_a_threshold_sign_but_no_name_or_value(tmp_path):
    file = tmp_path / "bands.csv"
    rows = "age <= 30,2,a\nage <= 30,8,b\nolder,2,c\nolder,8,c\n" * 5
    file.write_text(f"band,debts <= 90 days,y\n{rows}")
    tree = train(training_table(read_upload(file, file.name)).table, parse_recipe({})).pruned
    steps = [branch(tree, node) | {"missing": False} for node in range(1, len(tree))]
    text = " ".join(step_label(step, tree) for step in steps)
    assert "age <= 30" in text
    assert "debts <= 90 days ≤ 2" in text
