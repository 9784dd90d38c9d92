"""Growing, written as the manual says it, with no thought of speed. A case is (row, weight)."""

import itertools
import math
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

TIE, EPS = 1e-9, 0.001


@dataclass
class Node:
    counts: np.ndarray
    label: int
    feature: int = -1
    test: str = "leaf"
    threshold: float = math.nan
    groups: list = field(default_factory=list)
    children: list = field(default_factory=list)
    common: "Node | None" = None
    grafted: bool = False

    def walk(self):
        yield self
        for child in self.children:
            yield from child.walk()


def info(weights):
    return sum(-w * math.log2(w / sum(weights)) for w in weights if w > 0)


def gini(weights):
    total = sum(weights)
    return total * (1 - sum((w / total) ** 2 for w in weights)) if total else 0


def first_best(scores, start=0):
    for index, score in enumerate(scores):
        if score > scores[start] + TIE:
            start = index
    return start


def count(table, cases):
    counts = np.zeros(len(table.target.classes))
    for row, weight in cases:
        counts[table.y[row]] += weight
    return counts


def divide(table, node, cases):
    """Each child's cases, and its known weight."""
    column, parts, unknown = table.cells[node.feature], [[] for _ in node.children], []
    for row, weight in cases:
        if math.isnan(column[row]) and node.common is None:
            unknown.append((row, weight))
        elif math.isnan(column[row]):
            parts[[c is node.common for c in node.children].index(True)].append((row, weight))
        else:
            parts[branch_of(node, column[row])].append((row, weight))
    known = [sum(weight for _, weight in part) for part in parts]
    shared = [[(row, w * own / sum(known)) for row, w in unknown] for own in known]
    return [part + more for part, more in zip(parts, shared, strict=True)], known


def midpoint(low, high):
    return float((Fraction(str(low)) + Fraction(str(high))) / 2)


def branch_of(node, cell):
    if node.test == "threshold":
        return int(cell > node.threshold)
    return next((b for b, group in enumerate(node.groups) if cell in group), None)


def grow(table, growth, cases=None, depth=0):
    cases = cases or list(enumerate(table.case_weights()))
    counts = count(table, cases)
    leaf = Node(counts, first_best(counts))
    errors = counts.sum() - counts[leaf.label]
    if errors <= TIE or counts.sum() < 2 * growth.min_cases - TIE or depth == growth.max_depth:
        return leaf
    offers = [SplitCandidate(table, growth, f, cases) for f in range(len(table.features))]
    offer = choose(table, growth, [offer for offer in offers if offer.gain is not None])
    if offer is None or offer.gain < growth.min_gain - TIE:
        return leaf
    node = Node(counts, leaf.label, offer.feature, offer.test, offer.threshold, offer.groups)
    node.children = [object() for _ in offer.groups or range(2)]
    common = branch_of(node, offer.common) if growth.missing == "most_common" else None
    node.common = None if common is None else node.children[common]
    node.children = [grow(table, growth, part, depth + 1) for part in divide(table, node, cases)[0]]
    node.common = None if common is None else node.children[common]
    below = sum(n.counts.sum() - n.counts[n.label] for n in node.walk() if not n.children)
    return leaf if growth.algorithm == "c45" and below >= errors - EPS - TIE else node


def choose(table, growth, offers):
    if growth.criterion == "gain_ratio":
        many = [len(f.values) >= 0.3 * len(table) - TIE for f in table.features]
        usable = [f.type == "numeric" or len(f.values) > 1 for f in table.features]
        count_all = growth.subsets or all(m for m, u in zip(many, usable, strict=True) if u)
        gains = [offer.gain for offer in offers if count_all or not many[offer.feature]]
        least = np.mean(gains) - EPS - TIE if gains else math.inf
        offers = [offer for offer in offers if offer.gain >= least and offer.split > EPS + TIE]
        scores = [offer.gain / offer.split for offer in offers]
    else:
        offers = [offer for offer in offers if offer.split > TIE]
        scores = [offer.gain for offer in offers]
    return offers[first_best(scores)] if offers else None


class SplitCandidate:
    """One feature's candidate test; `gain` is None if it has none."""

    def __init__(self, table, growth, feature, cases):
        self.feature, self.growth, self.m = feature, growth, growth.min_cases
        self.gain, self.threshold, self.groups = None, math.nan, []
        self.column, described = table.cells[feature], table.features[feature]
        self.weight, unknown = sum(w for _, w in cases), np.zeros(len(table.target.classes))
        self.by_value = {}
        for row, weight in sorted(cases, key=lambda case: np.fmin(self.column[case[0]], np.inf)):
            cell = self.column[row]
            into = unknown if math.isnan(cell) else self.by_value.setdefault(cell, unknown * 0)
            into[table.y[row]] += weight
        values = list(self.by_value)
        if not values:
            return
        if growth.missing == "most_common":
            weights = np.array([self.weigh([value]) for value in values])
            median = np.argmax(weights.cumsum() >= weights.sum() / 2 - TIE)
            self.common = values[median if described.type == "numeric" else first_best(weights)]
            self.by_value[self.common] = self.by_value[self.common] + unknown
            unknown = unknown * 0
        self.unknown = unknown.sum()
        if described.type == "numeric":
            self.cut(values, len(table.target.classes))
        elif growth.algorithm == "cart":
            self.two_subsets(values)
        elif growth.subsets and len(described.values) > 2:
            self.subsets(values, len(described.values))
        elif self.big([[value] for value in values]) >= 2:
            self.test, self.groups = "value", [[value] for value in values]
            self.gain, self.split = self.score(self.groups)

    def counts(self, group):
        return sum(self.by_value[value] for value in group)

    def weigh(self, group):
        return self.counts(group).sum()

    def big(self, groups, least=None):
        return sum(self.weigh(group) >= (least or self.m) - TIE for group in groups)

    def score(self, groups):
        impurity = gini if self.growth.criterion == "gini" else info
        gain = impurity(self.counts(self.by_value)) - sum(impurity(self.counts(g)) for g in groups)
        return gain / self.weight, info([self.unknown, *map(self.weigh, groups)]) / self.weight

    def cut(self, values, classes):
        classic, side = self.growth.algorithm == "c45", 0.1 * self.weigh(values) / classes
        side = min(side, 25) if classic and side > self.m + TIE else self.m
        cuts = [[values[:i], values[i:]] for i in range(1, len(values))]
        cuts = [cut for cut in cuts if self.big(cut, side) == 2]
        cost = math.log2(len(cuts)) / self.weight if classic and cuts else 0
        if cuts := [cut for cut in cuts if self.big(cut) == 2]:
            left, right = cuts[first_best([self.score(cut)[0] for cut in cuts])]
            gain, self.split = self.score([left, right])
            if gain - cost > TIE or self.growth.criterion == "gini":
                self.test, self.gain = "threshold", gain - cost
                self.threshold = midpoint(left[-1], right[0])
                if self.growth.thresholds == "observed":
                    self.threshold = self.column[self.column <= self.threshold].max()

    def two_subsets(self, values):
        if len(values) <= 10:
            codes = [turn ^ (turn >> 1) for turn in range(2 ** (len(values) - 1))]
            parts = [[v for i, v in enumerate(values) if (2 * c + 1) >> i & 1] for c in codes]
        else:
            orders = [
                sorted(values, key=lambda v, k=k: round(self.by_value[v][k] / self.weigh([v]), 9))
                for k in np.flatnonzero(self.counts(values))
            ]
            parts = [order[:size] for order in orders for size in range(1, len(values))]
        pairs = [sorted([sorted(part), [v for v in values if v not in part]]) for part in parts]
        if pairs := [pair for pair in pairs if all(pair) and self.big(pair) == 2]:
            self.test = "subset"
            self.groups = pairs[first_best([self.score(pair)[0] for pair in pairs])]
            self.gain, self.split = self.score(self.groups)

    def worth(self, groups):
        gain, split = self.score(groups)
        if self.big(groups, 1) < 2:
            return -EPS, split, -EPS
        if self.growth.criterion == "gain":
            return gain, split, gain
        return gain, split, gain / split if split > EPS + TIE else -EPS

    def subsets(self, values, value_count):
        def merged(groups, a, b):
            groups = [*groups]
            groups[a], groups[b] = sorted(groups[a] + groups[b]), groups[-1]
            return groups[:-1]

        def nearly_all(group, label):
            return self.weigh(group) - self.counts(group)[label] <= 0.1 + TIE

        current = self.worth([[value] for value in values])
        groups = [[value] for value in values if self.weigh([value]) > 0.5 + TIE]
        a = 0
        while a < len(groups):
            labels, b = np.flatnonzero(self.counts(groups[a]) >= 0.1 - TIE), a + 1
            single = len(labels) and nearly_all(groups[a], labels[0])
            while single and b < len(groups):
                if nearly_all(groups[b], labels[0]):
                    groups = merged(groups, a, b)
                    current = self.worth(groups)
                else:
                    b += 1
            a += 1
        half = current[0] / 2 - TIE
        while len(groups) > 2:
            strict = self.growth.criterion == "gain_ratio" and self.big(groups) >= 2
            barred = first_best([*map(self.weigh, groups)]) if self.big(groups) < 3 else None
            best, held = None, (-EPS, 0, 0)
            for a, b in itertools.combinations(range(len(groups)), 2):
                new = self.worth(merged(groups, a, b))
                better = new[2] >= held[2] - TIE or new[0] >= half > held[0]
                if barred not in (a, b) and (better or not (best or strict)):
                    best, held = merged(groups, a, b), new
            if strict and not (best and held[2] > current[2] + 1e-5):
                break
            groups, current = best, held
        if current[2] > TIE and self.big(groups) >= 2:
            self.test, self.gain, self.split = "subset", self.worth(groups)[0], current[1]
            rest = [v for v in range(value_count) if not any(v in group for group in groups)]
            self.groups = groups + [rest] * any(value in rest for value in values)
