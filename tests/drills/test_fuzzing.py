"""Seeded damage to what our own parsers read. Each result is usable or is refused in words."""

import copy
import random
from collections import Counter

import orjson

from graftwood.errors import GraftwoodError
from graftwood.ingest.labelled import training_table
from graftwood.ingest.read import read_upload
from graftwood.serving.answerer import Answerer
from graftwood.trees.counting import feature_importance
from graftwood.trees.document.format import to_document
from graftwood.trees.document.validate import read_untrusted
from graftwood.trees.exports.formats import FORMATS, export
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.table import Feature, Table
from graftwood.trees.training import train
from tests.trees.tables import random_table

ARFF = b"""% A comment
@relation 'the parcels'
@attribute weather {clear, 'heavy rain', "fog"}
@attribute weight numeric
@attribute sent date "yyyy-MM-dd"
@attribute note string
@attribute status {late,prompt}
@data
clear,1.5,2020-01-02,'it\\'s',prompt
'heavy rain',?,2020-03-04,b,late
{0 fog, 1 3e2, 2 2021-01-01, 3 c, 4 late}
"""
NAMES = b"""late, prompt. | the classes
weather: clear, heavy rain, fog\\,mist.
weight: continuous.
note: ignore.
depot: discrete 4.
"""
DATA = b"clear, 1.5, a, x, prompt.\nheavy rain, ?, b, y, late | why\nfog\\,mist, 3e2, c, ?, late\n"
PIECES = [
    *(bytes([each]) for each in b"'\"{},.:|%?\\\n\r\t \0\xff-@"),
    *b"@data @attribute relational 1e999 nan 99999999999999999999 -1 yyyy HH Z {2} ^a.*$".split(),
    "\u2028²٣".encode(),
    b"discrete",
]
VALUES = [None, True, -1, 0, 1, 2, 0.5, 1e308, 1e-320, 2**63, "", "x", "\0", "0001-01-01", "k0"]
VALUES += [[], [0], [1, 1], [[]], ["v0"], [["v0"]], {}, {"k0": 1}, "threshold", "value", "date"]


def damage(rng, content):
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, other = rng.randrange(len(content) + 1), rng.randrange(len(content) + 1)
        piece = rng.choice([b"", rng.choice(PIECES), rng.choice(PIECES), content[other:][:30]])
        content = content[:at] + piece + content[at + rng.choice([0, 0, 1, 3, 12]) :]
    return content


def outcomes(times, attempt):
    """An attempt that raises anything but a refusal fails the test, and its seed is in the note."""
    found = Counter()
    for seed in range(times):
        try:
            attempt(random.Random(seed))
            found["read"] += 1
        except GraftwoodError:
            found["refused"] += 1
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise
    assert min(found["read"], found["refused"]) > times / 50
    return dict(found)


def test_arff(tmp_path, size, record_property):
    def attempt(rng):
        (path := tmp_path / "a.arff").write_bytes(damage(rng, ARFF))
        assert len(training_table(read_upload(path, path.name)).table)

    record_property("ARFF files", outcomes(size(400, 20_000), attempt))


def test_names_and_data(tmp_path, size, record_property):
    def attempt(rng):
        in_names = rng.random() < 0.5
        (names := tmp_path / "a.names").write_bytes(damage(rng, NAMES) if in_names else NAMES)
        (path := tmp_path / "a.data").write_bytes(DATA if in_names else damage(rng, DATA))
        assert len(training_table(read_upload(path, path.name, names)).table)

    record_property("names and data files", outcomes(size(400, 20_000), attempt))


def places(holder):
    for key, inner in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(inner, dict | list):
            yield from places(inner)


def test_the_tree_document(size, record_property):
    table = random_table(11, rows=200, missing=0.1)
    features = [Feature(f.name, "date") if f.type == "numeric" else f for f in table.features]
    dated = Table(tuple(features), table.cells, table.target, table.y)
    small = {"growth": {"max_depth": 3, "subsets": True}, "pruning": {"method": "none"}}
    recipes = [
        (table, small | {"decision": {"class": "k0", "cutoff": 0.2}}),
        (dated, small | {"decision": {"costs": {"k0": {"k1": 2}}}, "class_weights": "balanced"}),
    ]
    seeds = [orjson.dumps(to_document(train(t, parse_recipe(r)).pruned)) for t, r in recipes]

    def attempt(rng):
        document = orjson.loads(rng.choice(seeds))
        for _ in range(rng.choice([1, 1, 2])):
            everywhere = list(places(document))
            (holder, key), (other, name) = rng.choices(everywhere, k=2)
            holder[key] = copy.deepcopy(rng.choice([*VALUES, *[other[name]] * 5]))
            if rng.random() < 0.2:
                del holder[key]
        tree = read_untrusted(document)
        rows = [dict.fromkeys((feature.name for feature in tree.features), None)]
        for missing in ("blend", "stop", "most_common"):
            [answer], _ = Answerer(tree).answer(rows, explain=True, missing=missing)
            assert abs(sum(answer["probabilities"].values()) - 1) < 1e-6
        feature_importance(tree)
        assert all(export(tree, form) for form in FORMATS)

    record_property("tree documents", outcomes(size(600, 30_000), attempt))
