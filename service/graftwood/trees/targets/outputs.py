"""The fields of an answer, which a target declares and every output format writes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Output:
    """One field of an answer, such as `class` or `probabilities`.

    name: its key in JSON.
    columns: its columns in a flat table.
    labels: for a field of text, the names among which the prediction's label chooses.
    places: for a field of numbers, where each stands in the prediction's values.
    keys: the numbers' keys, if JSON gives them as an object.
    """

    name: str
    columns: tuple[str, ...]
    labels: tuple[str, ...] = ()
    places: tuple[int, ...] = ()
    keys: tuple[str, ...] = ()
