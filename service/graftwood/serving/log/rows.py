"""Answering logged rows again, by any version. None of it counts as traffic."""

from collections.abc import Sequence
from typing import Any

from graftwood.serving.answering.answerer import Answerer
from graftwood.serving.answering.results import Answer, Results
from graftwood.serving.log.cells import written_rules


def answer_logged(
    answerer: Answerer, rows: Sequence[Any], missing: str | None, **options: Any
) -> tuple[list[Answer], list[str]]:
    """An answer for each entry's row, and warnings. `options` are those of `Answerer.answer`."""
    return _for_logged_rows(answerer).answer(rows, missing=missing, **options)


def results_logged(
    answerer: Answerer, rows: Sequence[Any], missing: str | None, **options: Any
) -> Results:
    """As `answer_logged`, but with no object for each row."""
    return _for_logged_rows(answerer).answer_batch(list(rows), missing=missing, **options)


def _for_logged_rows(answerer: Answerer) -> Answerer:
    twin, reader = answerer.uncounted(), answerer.reader
    twin.reader = reader.with_rules(written_rules(reader.features, reader.rules))
    return twin
