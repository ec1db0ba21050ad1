"""The inputs that let draws keep an analysis's interactions and squares.

A regression rests on the sums of products of its terms, two at a time. Where such a product holds the variable to
draw once, the rest of it must predict that variable's mean; where it holds it twice, its variance.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, pairwise, product

import numpy as np

from .block import Block, Column

MOST_PRODUCTS = 120
DONORS_PER_PRODUCT = 8
MOST_OTHERS = 6
MOST_STEPS = 5
FURTHEST_SD = 4.0

Monomial = tuple[int, ...]
"""The columns to multiply, in order."""


@dataclass(frozen=True)
class Products:
    """A factor is one of the model's inputs, cut to between `low` and `high`, and then given a spread of about 1.

    `members` lists each product's factors, and `widening` the products by which the variance may differ.
    """

    inputs: np.ndarray
    low: np.ndarray
    high: np.ndarray
    members: list[tuple[int, ...]]
    widening: np.ndarray

    @classmethod
    def of(cls, block: Block, target: int, predictors: Sequence[int], donors: int) -> "Products":
        predictors = predictors if block.terms else ()
        inputs = [at for j in predictors for at in block.inputs_of[j]]
        factors: list[tuple[int, float, float]] = []
        factors_of = {}
        for j in predictors:
            own = [(inputs.index(at), *cut) for at in block.inputs_of[j] for cut in _cuts(block.columns[j])]
            factors_of[j] = range(len(factors), len(factors) + len(own))
            factors += own
        members: list[tuple[int, ...]] = []
        widening: list[int] = []
        room = min(MOST_PRODUCTS, donors // DONORS_PER_PRODUCT)
        for monomial, widens in _needed(block, target, predictors):
            if np.prod([len(factors_of[j]) for j in monomial]) <= room - len(members):
                start = len(members)
                members += product(*(factors_of[j] for j in monomial))
                widening += range(start, len(members)) if widens else ()
        at, low, high = np.array(factors).reshape(-1, 3).T
        return cls(at.astype(np.int64), low, high, members, np.array(widening, np.int64))

    @property
    def used(self) -> np.ndarray:
        return np.unique(self.inputs[[factor for member in self.members for factor in member]])

    def __call__(self, x: np.ndarray, centres: np.ndarray) -> list[np.ndarray]:
        """`x` holds the inputs less their `centres`."""
        if not self.members:
            return []
        half = (self.high - self.low) / 2
        factors = (x[:, self.inputs] + centres[self.inputs]).clip(self.low, self.high) - self.low - half
        factors /= np.where(half == FURTHEST_SD, 1, half)
        return [factors[:, list(member)].prod(axis=1) for member in self.members]


def _cuts(column: Column) -> list[tuple[float, float]]:
    """A variable with few values acts through each step from one to the next, as a category does."""
    if column.is_nominal:
        return [(0.0, 2.0)]
    if not _is_stepped(column):
        return [(-FURTHEST_SD, FURTHEST_SD)]
    ends = column.inputs(np.asarray(column.domain.values))[:, 0]
    return list(pairwise(ends))


def _is_stepped(column: Column) -> bool:
    return column.is_nominal or (
        column.domain.values is not None and len(column.domain.values) <= MOST_STEPS + 1
    )


def _needed(block: Block, target: int, predictors: Sequence[int]) -> Iterable[tuple[Monomial, bool]]:
    """Each product, and whether it bears on the variance, the most needed first."""
    kin, usable = block.columns[target].kin, {block.columns[j].name: j for j in predictors}
    analysed = {name for term in block.terms for name in term}
    is_multiplied = any(len(term) > 1 and kin.intersection(term) for term in block.terms)
    # The variance comes out right in each subgroup only if the other strong predictors' slopes can differ too.
    others = [(name,) for name in usable if name not in analysed][:MOST_OTHERS]
    needed: dict[Monomial, bool] = {}
    for first, second in combinations_with_replacement([*block.terms, (), *others], 2):
        rest = [name for name in first + second if name not in kin]
        power = len(first + second) - len(rest)
        if power and rest and all(name in usable for name in rest):
            monomial = _simplest([usable[name] for name in rest], block)
            widens = power > 1 and is_multiplied
            if widens or len(monomial) > 1:
                needed[monomial] = needed.get(monomial, False) or widens

    def rank(item: tuple[Monomial, bool]) -> tuple[bool, int]:
        return any(block.columns[j].name not in analysed for j in item[0]), len(item[0])

    return sorted(needed.items(), key=rank)


def _simplest(columns: list[int], block: Block) -> Monomial:
    """The square of a step says nothing more than the step."""
    stepped = {j for j in columns if _is_stepped(block.columns[j])}
    return tuple(sorted([*stepped, *(j for j in columns if j not in stepped)]))
