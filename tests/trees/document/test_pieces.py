import orjson
import pytest

from graftwood.trees import resources
from graftwood.trees.counting import feature_importance
from graftwood.trees.document import format
from graftwood.trees.document.format import from_document, to_document

# Names that look like the places where the text is cut.
A, B, X = '},{"class":', ',"nodes":[{"class":', ',"nodes":[]'
TEST = {"feature": X, "test": "value", "groups": [[A], [B]], "children": [1, 2], "gain": 0.5}
DOCUMENT = {
    "format": 2,
    "target": "},{",
    "classes": [A, B, "nodes"],
    "missing": "blend",
    "estimate": {"confidence": 0.25, "bound": "c45"},
    "decision": {"costs": {"nodes": {A: 2.0}}},
    "features": [{"name": X, "type": "categorical", "values": [A, B]}],
    "nodes": [
        {"class": B, "counts": [1 / 3, 1e21, 1e-7], **TEST},
        {"class": A, "counts": [1 / 3, 0.0, 1e-7], "name": A},
        {"class": A, "counts": [0.0, 1e21, 0.0], "own_class": True},
    ],
    "class_weights": {A: 1.0, B: 2.0, "nodes": 3.0},
}
TEXT = orjson.dumps(DOCUMENT)


@pytest.mark.parametrize("counts", [1, 6, 1000])
def test_the_pieces_are_the_document_byte_for_byte(counts, monkeypatch):
    monkeypatch.setattr(format, "PIECE_COUNTS", counts)
    assert b"".join(format.write_pieces(from_document(DOCUMENT))) == TEXT


@pytest.mark.parametrize("text", [TEXT, orjson.dumps(DOCUMENT, option=orjson.OPT_INDENT_2)])
def test_the_text_may_be_cut_anywhere(text):
    for size in range(1, len(text) + 1):
        cut = [text[start : start + size] for start in range(0, len(text), size)]
        assert to_document(format.read_pieces(cut)) == DOCUMENT
        assert format.read_head(cut)["decision"] == DOCUMENT["decision"]


def test_working_in_blocks_changes_nothing(monkeypatch):
    def figures():
        tree = from_document(DOCUMENT)
        return (
            tree.has_own_class.tolist(),
            tree.labels_by(tree.target.plain()).tolist(),
            feature_importance(tree),
        )

    whole = figures()
    monkeypatch.setattr(resources, "BLOCK_CELLS", 1)
    assert figures() == whole
    assert whole[:2] == ([False, False, True], [1, 0, 1])
