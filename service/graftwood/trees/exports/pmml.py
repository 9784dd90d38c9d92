"""A tree as a PMML 4.4 TreeModel.

PMML's ways of blending missing values give other answers than ours, so it uses `lastPrediction`.
"""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from graftwood.trees.exports.common import DATE_NOTE, NOT_XML, STOP_NOTE, check_characters, too_deep
from graftwood.trees.kernels.constants import THRESHOLD
from graftwood.trees.tree import Tree

DEEPEST = 250  # libxml2 stops at 256 levels of elements


def write(tree: Tree) -> bytes:
    check_characters(tree, "pmml", NOT_XML)
    if tree.depth.max() > DEEPEST:
        raise too_deep(tree, "pmml", f"{DEEPEST}")
    root = Element("PMML", xmlns="http://www.dmg.org/PMML-4_4", version="4.4")
    header = SubElement(root, "Header", description=f"{STOP_NOTE} {DATE_NOTE}")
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
        SubElement(fields, "DataField", name=feature.name, optype=optype, dataType=kind)
        SubElement(schema, "MiningField", name=feature.name)
    target = SubElement(
        fields, "DataField", name=tree.target, optype="categorical", dataType="string"
    )
    for name in tree.classes:
        SubElement(target, "Value", value=name)
    SubElement(schema, "MiningField", name=tree.target, usageType="target")

    elements: list[Element] = []
    for node, counts in enumerate(tree.counts.tolist()):
        above = elements[tree.parent[node]] if node else model
        score, weight = tree.classes[tree.label[node]], repr(float(tree.weight[node]))
        element = SubElement(above, "Node", id=str(node), score=score, recordCount=weight)
        element.append(_predicate(tree, node) if node else Element("True"))
        for name, count in zip(tree.classes, counts, strict=True):
            SubElement(element, "ScoreDistribution", value=name, recordCount=repr(count))
        elements.append(element)
    indent(root, " ")
    content: bytes = tostring(root, "utf-8", xml_declaration=True)
    return content + b"\n"


def _predicate(tree: Tree, child: int) -> Element:
    node = tree.parent[child]
    feature = tree.features[tree.feature[node]]

    def simple(operator: str, value: str) -> Element:
        return Element("SimplePredicate", field=feature.name, operator=operator, value=value)

    if tree.test[node] == THRESHOLD:
        operator = "lessOrEqual" if child == node + 1 else "greaterThan"
        return simple(operator, repr(float(tree.threshold[node])))
    tests = [simple("equal", feature.values[value]) for value in tree.group(child)]
    if len(tests) == 1:
        return tests[0]
    # Not a set predicate: readers disagree on how the values in its array are quoted.
    either = Element("CompoundPredicate", booleanOperator="or")
    either.extend(tests)
    return either
