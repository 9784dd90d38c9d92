"""A tree as a PMML 4.4 TreeModel.

PMML's ways of blending missing values give other answers than ours, so it uses `lastPrediction`.
"""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from graftwood.trees.conditions import Condition, condition_of
from graftwood.trees.exports.common import (
    DATE_NOTE,
    EXACT_NOTE,
    NOT_XML,
    check_characters,
    comparison,
    missing_numbers,
    missing_values,
    too_deep,
)
from graftwood.trees.tree import Tree

DEEPEST = 250  # libxml2 stops at 256 levels of elements
OPERATORS = {"<=": "lessOrEqual", ">": "greaterThan"}


def write(tree: Tree, note: str) -> bytes:
    check_characters(tree, "pmml", NOT_XML)
    if tree.depth.max() > DEEPEST:
        raise too_deep(tree, "pmml", f"{DEEPEST}")
    root = Element("PMML", xmlns="http://www.dmg.org/PMML-4_4", version="4.4")
    header = SubElement(root, "Header", description=f"{note} {EXACT_NOTE} {DATE_NOTE}")
    SubElement(header, "Application", name="Graftwood")
    fields = SubElement(root, "DataDictionary", numberOfFields=str(len(tree.features) + 1))
    model = SubElement(
        root,
        "TreeModel",
        functionName="classification",
        missingValueStrategy="lastPrediction",
        noTrueChildStrategy="returnLastPrediction",
    )
    schema = SubElement(model, "MiningSchema")
    for feature in tree.features:
        # A category lists no values, or one that was never seen would make the row invalid.
        is_text = feature.type == "categorical"
        optype, kind = ("categorical", "string") if is_text else ("continuous", "double")
        field = SubElement(fields, "DataField", name=feature.name, optype=optype, dataType=kind)
        for token in (*map(repr, missing_numbers(feature)), *missing_values(feature)):
            SubElement(field, "Value", value=token, property="missing")
        SubElement(schema, "MiningField", name=feature.name)
    target = SubElement(
        fields, "DataField", name=tree.target, optype="categorical", dataType="string"
    )
    for name in tree.classes:
        SubElement(target, "Value", value=name)
    SubElement(schema, "MiningField", name=tree.target, usageType="target")

    elements: list[Element] = []
    routed = set(tree.parent[tree.takes_missing].tolist())
    for node, counts in enumerate(tree.counts.tolist()):
        above = elements[tree.parent[node]] if node else model
        score, weight = tree.classes[tree.label[node]], repr(float(tree.weight[node]))
        element = SubElement(above, "Node", id=str(node), score=score, recordCount=weight)
        is_routed = tree.parent[node] in routed
        element.append(_predicate(condition_of(tree, node), is_routed) if node else Element("True"))
        for name, count in zip(tree.classes, counts, strict=True):
            SubElement(element, "ScoreDistribution", value=name, recordCount=repr(count))
        elements.append(element)
    indent(root, " ")
    content: bytes = tostring(root, "utf-8", xml_declaration=True)
    return content + b"\n"


def _predicate(condition: Condition, is_routed: bool) -> Element:
    """At a test with a `missing_child` it is never unknown, which would stop the row there."""
    name = condition.feature.name
    missing = Element("SimplePredicate", field=name, operator="isMissing")
    known = Element("SimplePredicate", field=name, operator="isNotMissing")
    if condition.is_no_value:
        return missing if condition.or_missing else Element("False")
    test = known if condition.is_any_value else _value_test(condition)
    if condition.or_missing:
        return _compound("or", [missing, test])
    return _compound("and", [known, test]) if is_routed and test is not known else test


def _value_test(condition: Condition) -> Element:
    def simple(operator: str, value: str) -> Element:
        name = condition.feature.name
        return Element("SimplePredicate", field=name, operator=operator, value=value)

    if condition.values is None:
        sign, threshold = comparison(condition)
        return simple(OPERATORS[sign], repr(threshold))
    tests = [simple("equal", value) for value in condition.values]
    # Not a set predicate: readers disagree on how the values in its array are quoted.
    return tests[0] if len(tests) == 1 else _compound("or", tests)


def _compound(operator: str, parts: list[Element]) -> Element:
    compound = Element("CompoundPredicate", booleanOperator=operator)
    compound.extend(parts)
    return compound
