"""A tree as a PMML 4.4 TreeModel.

PMML's ways of blending give other answers than ours, so a row to be blended gets no answer. Nor
does any row that finds no branch, so each test where a row may stop has a last branch for that.
"""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from graftwood.trees.conditions import Condition, condition_of
from graftwood.trees.exports.common import (
    DATE_NOTE,
    NOT_XML,
    SPELLING_NOTE,
    TargetExport,
    answer_at,
    can_stop,
    check_characters,
    comparison,
    missing_note,
    missing_numbers,
    missing_values,
    other_spellings,
    too_deep,
)
from graftwood.trees.table import Feature
from graftwood.trees.tree import Tree

DEEPEST = 250  # libxml2 stops at 256 levels of elements
OPERATORS = {"<=": "lessOrEqual", ">": "greaterThan"}


def write(tree: Tree) -> bytes:
    check_characters(tree, "pmml", NOT_XML)
    if tree.depth.max() > DEEPEST:
        raise too_deep(tree, "pmml", f"{DEEPEST}")
    labels, target = tree.target.outputs[0].labels, TargetExport.of(tree)
    root = Element("PMML", xmlns="http://www.dmg.org/PMML-4_4", version="4.4")
    note = missing_note(tree, "gets no answer, since PMML cannot blend as the service does")
    header = SubElement(root, "Header", description=f"{note} {SPELLING_NOTE} {DATE_NOTE}")
    SubElement(header, "Application", name="Graftwood")
    fields = SubElement(root, "DataDictionary", numberOfFields=str(len(tree.features) + 1))
    model = SubElement(
        root,
        "TreeModel",
        functionName="classification" if labels else "regression",
        missingValueStrategy="nullPrediction",
        noTrueChildStrategy="returnNullPrediction",
    )
    schema = SubElement(model, "MiningSchema")
    for feature in tree.features:
        # A category lists no values, or one that was never seen would make the row invalid.
        field = _data_field(fields, feature.name, is_text=feature.type == "categorical")
        for token in (*map(repr, missing_numbers(feature)), *missing_values(feature)):
            SubElement(field, "Value", value=token, property="missing")
        SubElement(schema, "MiningField", name=feature.name)
    field = _data_field(fields, tree.target.name, is_text=bool(labels))
    for name in labels:
        SubElement(field, "Value", value=name)
    SubElement(schema, "MiningField", name=tree.target.name, usageType="target")

    unseen: dict[int, str] = {}
    derived = SubElement(model, "LocalTransformations")
    for index, feature in enumerate(tree.features):
        if feature.type == "categorical" and feature in tree.tested_features:
            name = f"unseen_{index}"
            while name == tree.target.name or any(name == each.name for each in tree.features):
                name = f"_{name}"
            derived.append(_surely_unseen(feature, name))
            unseen[index] = name

    elements: list[Element] = []
    routed = set(tree.parent[tree.takes_missing].tolist())
    for node in range(len(tree)):
        answers_gap = tree.parent[node] in routed or tree.missing != "blend"
        test = _predicate(condition_of(tree, node), answers_gap) if node else Element("True")
        elements.append(_node(target, node, str(node), test))
        (elements[tree.parent[node]] if node else model).append(elements[-1])
    for node, tested in enumerate(tree.feature.tolist()):
        if not tree.is_leaf[node] and can_stop(tree, node):
            stops = [_presence(unseen[tested], "isNotMissing")] if tested in unseen else []
            feature = tree.features[tested]
            goes_on = {code for child in tree.children(node) for code in tree.group(child).tolist()}
            if rest := tuple(x for code, x in enumerate(feature.values) if code not in goes_on):
                stops.append(_value_test(Condition(feature, values=rest)))
            if tree.missing == "stop":
                stops.insert(0, _presence(feature.name, "isMissing"))
            elements[node].append(_node(target, node, f"{node}.stop", _compound("or", stops)))
    indent(root, " ")
    content: bytes = tostring(root, "utf-8", xml_declaration=True)
    return content + b"\n"


def _data_field(fields: Element, name: str, is_text: bool) -> Element:
    optype, kind = ("categorical", "string") if is_text else ("continuous", "double")
    return SubElement(fields, "DataField", name=name, optype=optype, dataType=kind)


def _node(target: TargetExport, node: int, id: str, predicate: Element) -> Element:
    tree, counts = target.tree, target.distribution(node).tolist()
    score, weight = str(answer_at(tree, node)), repr(float(tree.weight[node]))
    element = Element("Node", id=id, score=score, recordCount=weight)
    element.append(predicate)
    for name, count in zip(tree.target.outputs[0].labels, counts, strict=True):
        SubElement(element, "ScoreDistribution", value=name, recordCount=repr(count))
    return element


def _surely_unseen(feature: Feature, name: str) -> Element:
    """A field that copies the cell, unless it may be another spelling of a value or of missing."""

    def apply(function: str, *arguments: Element) -> Element:
        call = Element("Apply", function=function)
        call.extend(arguments)
        return call

    cell = Element("FieldRef", field=feature.name)
    # The default of what is always missing, since pypmml reads only the end of a long Constant.
    pattern = apply("if", apply("isMissing", cell), cell)
    pattern.set("defaultValue", f"^({other_spellings(feature)})$")
    known = apply("if", apply("not", apply("matches", apply("lowercase", cell), pattern)), cell)
    field = Element("DerivedField", name=name, optype="categorical", dataType="string")
    field.append(apply("if", apply("isNotMissing", cell), known))
    return field


def _predicate(condition: Condition, answers_gap: bool) -> Element:
    """Build a branch's predicate.

    With `answers_gap` it is never unknown, so a missing value takes its branch or stops.
    """
    name = condition.feature.name
    missing, known = _presence(name, "isMissing"), _presence(name, "isNotMissing")
    if condition.is_no_value:
        return missing if condition.or_missing else Element("False")
    test = known if condition.is_any_value else _value_test(condition)
    if condition.or_missing:
        return _compound("or", [missing, test])
    return _compound("and", [known, test]) if answers_gap and test is not known else test


def _value_test(condition: Condition) -> Element:
    def simple(operator: str, value: str) -> Element:
        name = condition.feature.name
        return Element("SimplePredicate", field=name, operator=operator, value=value)

    if condition.values is None:
        sign, threshold = comparison(condition)
        return simple(OPERATORS[sign], repr(threshold))
    tests = [simple("equal", value) for value in condition.values]
    # Not a set predicate: readers disagree on how the values in its array are quoted.
    return _compound("or", tests)


def _presence(field: str, operator: str) -> Element:
    return Element("SimplePredicate", field=field, operator=operator)


def _compound(operator: str, parts: list[Element]) -> Element:
    if len(parts) == 1:
        return parts[0]
    compound = Element("CompoundPredicate", booleanOperator=operator)
    compound.extend(parts)
    return compound
