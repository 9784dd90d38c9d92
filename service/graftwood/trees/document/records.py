"""The tree document's keys and their types. It is written with its keys in this order."""

import math
import unicodedata
from typing import Annotated, Literal, NotRequired, TypedDict

from graftwood.declaration import Invalid, Option
from graftwood.trees.options.recipe import ClassWeight, DecisionOption, Name, Share

LONGEST_NAME = 100


def is_segment_name(given: object) -> bool:
    """Whether it is one short line of text, which every page and export can show."""
    return isinstance(given, str) and len(given) <= LONGEST_NAME and _is_line(given)


def _is_line(text: str) -> bool:
    kinds = map(unicodedata.category, text)
    return bool(text.strip()) and {"Cc", "Cs", "Cn", "Zl", "Zp"}.isdisjoint(kinds)


def _check_line(text: str) -> None:
    if not _is_line(text):
        raise Invalid("must be one line of text")


def distinct_texts(given: object) -> list[str]:
    are_texts = isinstance(given, list) and all(isinstance(each, str) for each in given)
    if not (isinstance(given, list) and are_texts and len(set(given)) == len(given)):
        raise Invalid("must be a list of texts, none repeated")
    return given


Names = Annotated[list[str], Option(parse=distinct_texts)]


class FeatureJson(TypedDict):
    name: Name
    type: Literal["numeric", "categorical", "date", "time", "duration"]
    values: NotRequired[Annotated[Names, Option("A categorical feature's values.")]]
    ordered: NotRequired[Annotated[bool, Option("Its values are in order, and were cut in it.")]]


class FeatureReading(TypedDict, total=False):
    """How one feature's cells were written. Its type decides which keys and values it may have."""

    decimal: str | None
    unit: str | None
    date_order: str | None
    styles: Names
    unreadable: str | None
    first_year: Annotated[int, Option(least=1, most=9900)]


class TreeReading(TypedDict, total=False):
    """How the cells were written in the training file."""

    missing: Annotated[Names, Option("Further texts that stand for a missing value.")]
    separator: Annotated[Name | None, Option("The one character between the file's cells.")]
    features: dict[Name, FeatureReading]


class ReasonWording(TypedDict):
    code: Annotated[str, Option(most=40, example="R01", check=_check_line)]
    text: Annotated[str, Option("The approved wording.", most=400, check=_check_line)]


class ReasonCode(ReasonWording):
    """What a reason says of one feature."""

    missing: NotRequired[Annotated[ReasonWording, Option("What it says if the value is missing.")]]


ReasonCodeChanges = Annotated[
    dict[Name, ReasonCode | None] | None,
    Option(
        "Approved reasons by feature, added to the parent's. Null takes one away, or all.",
        example=None,
    ),
]


class EstimateJson(TypedDict):
    confidence: Share
    bound: Literal["c45", "exact", "wilson"]


Place = Annotated[int, Option(least=-math.inf)]  # at a leaf, it is not read


class NodeShape(TypedDict, total=False):
    """The keys of a node that do not depend on the kind of target."""

    feature: Annotated[Name, Option("Absent at a leaf.")]
    test: Literal["threshold", "value", "subset"]
    threshold: Annotated[
        float | str, Option("A number or a date. Up to it goes to the first child.")
    ]
    groups: Annotated[list[Names], Option("Each child's values.")]
    children: list[int]
    gain: Annotated[float, Option("Of the test, when it was chosen.")]
    missing_child: Annotated[
        Place, Option("The place of the child that a missing value takes, under any rule.")
    ]
    most_common: Annotated[Place, Option("The place of the child for a missing value.")]
    grafted: bool
    name: Annotated[str, Option("What a person has called this segment.")]
    edited: Annotated[bool, Option("A person made this node as it is.")]


NodeClass = TypedDict(
    "NodeClass",
    {
        "class": Name,
        "counts": Annotated[list[float], Option("The weight of each of `classes`.")],
        "own_class": Annotated[bool, Option("Its class stands, whatever `decision` says.")],
    },
    total=False,
)


class NodeValue(TypedDict, total=False):
    """What a node has in place of a class, if the target is numeric."""

    value: Annotated[float, Option("Its answer: a mean, or for `poisson` a rate.")]
    range: Annotated[list[float], Option("The 10th and 90th percentiles of its training rows.")]
    cases: Annotated[float, Option("The weight of those rows.")]
    mean: Annotated[float, Option("Their mean, where `value` is another number.")]
    sd: Annotated[float, Option("Their standard deviation.")]
    events: float
    exposure: float
    deviance: Annotated[float, Option("Their Poisson deviance at their own rate.")]
    own_value: Annotated[bool, Option("A person has set its value.")]


class NodeJson(NodeClass, NodeValue, NodeShape):
    pass


class TreeJson(TypedDict):
    format: Annotated[int, Option(least=1)]
    target: Name
    task: NotRequired[
        Annotated[
            Literal["classification", "regression", "poisson"],
            # Releases up to 0.2.0 ignored this key, whatever it held.
            Option("Absent if the tree has `classes`.", parse=lambda given: given),
        ]
    ]
    exposure: NotRequired[Annotated[Name | None, Option("For `poisson`, its column, if any.")]]
    classes: NotRequired[Names]
    missing: Literal["blend", "stop", "most_common"]
    estimate: NotRequired[
        Annotated[EstimateJson, Option("How pessimistic error rates are worked out.")]
    ]
    decision: NotRequired[Annotated[DecisionOption, Option("Null means the most probable class.")]]
    features: list[FeatureJson]
    nodes: Annotated[list[NodeJson], Option("Pre-order; an id is an index.", stored=True)]
    class_weights: NotRequired[
        Annotated[
            dict[Name, ClassWeight] | None,
            Option("Those that shaped the tree, if any."),
        ]
    ]
    zero_one: NotRequired[Annotated[Names, Option("The features that held just 0 and 1.")]]
    reading: NotRequired[
        Annotated[TreeReading | None, Option("How its cells are read, if not plainly.")]
    ]
    reason_codes: NotRequired[Annotated[dict[Name, ReasonCode], Option("By feature.")]]
