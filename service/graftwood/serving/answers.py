"""One version's answers to JSON rows."""

from collections.abc import Sequence
from typing import Any

from graftwood.ingest.cells import RowReader
from graftwood.trees import explain as explaining
from graftwood.trees.document import describe_feature
from graftwood.trees.predictor import Prediction, Predictor
from graftwood.trees.tree import Tree

Answer = dict[str, Any]


class Answerer:
    """Made once for a version. Threads may share it."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._reader = RowReader(tree.features)
        self._predictor = Predictor(tree)
        self._at_leaf: dict[int, Answer] = {}

    def signature(self) -> dict[str, Any]:
        """What a caller must send, and the classes that it may get."""
        features = [describe_feature(feature) for feature in self._tree.features]
        return {"target": self._tree.target, "classes": self._tree.classes, "features": features}

    def answer(
        self,
        rows: Sequence[Any],
        explain: bool = False,
        missing: str | None = None,
        strict: bool = False,
        on_error: str = "fail",
    ) -> tuple[list[Answer], list[str]]:
        """An answer for each row, and warnings. Answers may be shared, so do not change them."""
        cells, errors, warnings = self._reader.read(rows, strict, on_error)
        answers: list[Answer] = []
        for index, row in enumerate(rows):
            if error := errors.get(index):
                answers.append({"error": {"code": error.code, "detail": error.detail}})
                continue
            prediction = self._predictor.predict_row(cells[index], missing)
            node = prediction.node
            if node is None or prediction.missing or prediction.fallback:
                answer = self._describe(prediction, row)
            elif node in self._at_leaf:
                answer = self._at_leaf[node]
            else:
                answer = self._at_leaf[node] = self._describe(prediction, row)
            if explain:
                answer = answer | {"explain": explaining.explain(self._tree, prediction)}
            answers.append(answer)
        return answers, warnings

    def _describe(self, prediction: Prediction, row: dict[str, Any]) -> Answer:
        tree, fallback = self._tree, None
        if prediction.fallback:
            node, feature, reason = prediction.fallback
            name = tree.features[feature].name
            fallback = {
                "node": node,
                "feature": name,
                "value": row.get(name),
                "reason": reason,
                "grafted": bool(tree.grafted[node]),
            }
        return {
            "class": tree.classes[prediction.label],
            "probabilities": dict(zip(tree.classes, prediction.probabilities, strict=True)),
            "node": prediction.node,
            "missing": [tree.features[feature].name for feature in prediction.missing],
            "fallback": fallback,
        }
