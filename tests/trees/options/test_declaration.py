"""One declaration gives an option's check, help, flag and place in the API's schema."""

import subprocess
import sys

import pytest

from graftwood.cli.commands import trees
from graftwood.errors import InputError
from graftwood.jobs.kinds.train import TrainRequest
from graftwood.schemas import load
from graftwood.trees.exports.formats import FORMATS
from graftwood.trees.options.recipe import GROWTH_OPTIONS, PRUNING_OPTIONS, parse_recipe


def test_the_help_names_the_owners_and_the_defaults():
    assert PRUNING_OPTIONS["confidence"].description.endswith("Only for ebp. Default 0.25.")
    assert GROWTH_OPTIONS["thresholds"].description.endswith(
        "Default observed; midpoint for cart and compact."
    )


def test_another_learners_option_is_refused_unless_it_has_its_default():
    recipe = parse_recipe({"growth": {"algorithm": "cart"}})
    assert parse_recipe(recipe.as_dict()) == recipe
    with pytest.raises(InputError, match="subsets goes with c45, not with cart"):
        parse_recipe({"growth": {"algorithm": "cart", "subsets": True}})


@pytest.mark.parametrize(
    ("given", "code"),
    [
        ({"growth": {"min_case": 2}}, "unknown_option"),
        ({"pruning": {"cofidence": 0.1}}, "unknown_option"),
        ({"growth": {"algorithm": "compact", "monotonic": {"rising": []}}}, "invalid_option"),
        ({"decision": {"class": "a", "threshold": 0.5}}, "invalid_option"),
        ({"holdout": {"share": 0.3}}, "invalid_option"),
    ],
)
def test_an_unknown_key_has_the_code_of_the_option_that_it_is_in(given, code):
    with pytest.raises(InputError) as refusal:
        load(TrainRequest, {"dataset": "d"} | given)
    assert refusal.value.code == code


def test_the_largest_seed_is_the_same_over_http_and_locally():
    largest, too_large = ({"dataset": "d", "seed": seed} for seed in (2**63 - 1, 2**63))
    assert parse_recipe(load(TrainRequest, largest)).seed == 2**63 - 1
    with pytest.raises(InputError, match="seed"):
        load(TrainRequest, too_large)
    with pytest.raises(InputError, match="seed"):
        parse_recipe(too_large)


def test_the_flags_follow_the_declarations():
    flags = {each.name: each for each in (*trees.train.params, *trees.export.params)}
    assert flags["prune"].help == PRUNING_OPTIONS["method"].description
    assert flags["algorithm"].metavar == f"[{'|'.join(GROWTH_OPTIONS['algorithm'].choices)}]"
    assert set(flags["format"].type.choices) == {*FORMATS, "report", "bundle"}
    columns = {"weight", "task", "exposure", "keep_together", "protected", "favourable"}
    assert set(trees.SETTABLE) == {*parse_recipe({}).as_dict(), *columns}


def test_the_command_loads_the_declarations_without_numpy():
    check = "import sys, graftwood.cli; assert not {'numpy', 'marshmallow'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
