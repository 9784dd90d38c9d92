"""The `reading` of a tree document: how its features' cells were written in the training file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from graftwood.trees.reading.record import PLAIN, Reading
from graftwood.trees.table import Feature

OF_THE_FILE = ("missing", "separator")


def reading_document(features: Sequence[Feature]) -> dict[str, Any] | None:
    """None if every cell was written plainly, as format 1 expects."""
    own = {feature.name: _own_part(feature.reading) for feature in features}
    own = {name: part for name, part in own.items() if part}
    shared = features[0].reading if features else PLAIN
    if not own and not shared.missing:
        return None
    return {"missing": list(shared.missing), "separator": shared.separator, "features": own}


def needs_format_3(reading: Reading) -> bool:
    """Whether a release that knows only format 2 would refuse this reading, or misread by it."""
    return (
        reading.first_year is not None
        or reading.date_order == "year_first"
        or reading.unit not in (None, *"$€£¥%")
        or not {"fractions", "codes"}.isdisjoint(reading.styles)
    )


def with_reading(
    features: Sequence[Feature], document: Mapping[str, Any] | None
) -> tuple[Feature, ...]:
    """The features, each with its part of a `reading_document`."""
    if document is None:
        return tuple(features)
    shared, own = {key: document.get(key) for key in OF_THE_FILE}, document.get("features") or {}
    return tuple(
        replace(feature, reading=reading_from({**own.get(feature.name, {}), **shared}))
        for feature in features
    )


def reading_as_dict(reading: Reading) -> dict[str, Any]:
    """JSON with the fields that are set."""
    fields = ((name, value) for name, value in reading._asdict().items() if value)
    return {name: list(value) if isinstance(value, tuple) else value for name, value in fields}


def reading_from(stored: Mapping[str, Any]) -> Reading:
    fields: dict[str, Any] = {name: stored[name] for name in Reading._fields if stored.get(name)}
    for name, value in fields.items():
        fields[name] = tuple(value) if isinstance(value, list) else value
    return Reading(**fields)


def _own_part(reading: Reading) -> dict[str, Any]:
    return {k: v for k, v in reading_as_dict(reading).items() if k not in OF_THE_FILE}
