"""Sizes, strides and offsets. Each is an integer, or a formula of a graph's dynamic sizes."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import sympy
import torch
from torch.utils._sympy.functions import Max
from torch.utils._sympy.printers import PythonPrinter

# An int, or an expanded sympy expression that is not a constant. Equal formulas compare equal.
Size: TypeAlias = Any
Shape: TypeAlias = tuple[Size, ...]


@functools.lru_cache(maxsize=4096)
def _expanded(formula: Size) -> Size:
    formula = sympy.expand(formula)
    return int(formula) if formula.is_Integer else formula


def normal(size: Size) -> Size:
    return size if type(size) is int else _expanded(size)


def is_static(size: Size) -> bool:
    return type(size) is int


def product(sizes: Iterable[Size]) -> Size:
    return normal(math.prod(sizes))


@functools.lru_cache(maxsize=4096)
def _quotient(a: Size, b: Size) -> Size | None:
    quotient, rest = sympy.fraction(sympy.together(sympy.cancel(sympy.sympify(a) / b)))
    return normal(quotient) if rest == 1 else None


def divide(a: Size, b: Size) -> Size | None:
    """a / b, if that is whole for all sizes."""
    if type(a) is int and type(b) is int:
        return None if a % b else a // b
    return _quotient(a, b)


def known_factor(size: Size) -> int:
    """An integer that divides the size, whatever its symbols are."""
    return size if type(size) is int else int(size.as_content_primitive()[0])


def evaluator(symbols: Sequence[Size], formulas: Iterable[Size]) -> Callable[..., list[int]]:
    """A function from the symbols' values to the formulas'."""
    spell = PythonPrinter().doprint
    body = ", ".join(str(each) if type(each) is int else spell(each) for each in formulas)
    text = f"lambda {', '.join(map(spell, symbols))}: [{body}]"
    function: Callable[..., list[int]] = eval(text, {"math": math, "torch": torch})
    return function


class Assumptions:
    """Answers questions about sizes from one call's values, and records each answer as a guard.
    What was planned from the answers is right for every call that passes the guards."""

    def __init__(self, values: dict[Size, int]) -> None:
        self.values = values
        self.guards: dict[Size, None] = {}  # Each is at least 0.
        self._examples: dict[Size, int] = {}
        # Dynamo gives each layer's cache a size of its own. As one, the layers share their kernels.
        firsts: dict[int, Size] = {}
        self._merged = {size: firsts.setdefault(value, size) for size, value in values.items()}
        for size, first in self._merged.items():
            self.at_most(size, first)
            self.at_most(first, size)

    def example(self, size: Size) -> int:
        """The value in this call. It is for choices that cannot make a result wrong."""
        if type(size) is int:
            return size
        if size in self.values:
            return self.values[size]
        if size not in self._examples:
            symbols = list(size.free_symbols)
            (self._examples[size],) = evaluator(symbols, [size])(*map(self.values.get, symbols))
        return self._examples[size]

    def at_most(self, a: Size, b: Size) -> bool:
        slack = normal(b - a)
        holds = self.example(slack) >= 0
        if type(slack) is not int:
            self.guards[slack if holds else normal(-slack - 1)] = None
        return holds

    def read(self, size: int | torch.SymInt) -> Size | None:
        """None if it depends on a tensor's values, and so is unknown when the graph is called."""
        if not isinstance(size, torch.SymInt):
            return size
        formula = size.node.expr
        if not formula.free_symbols <= self.values.keys():
            return None
        formula = formula.xreplace(self._merged)
        # PyTorch writes the stride outside an axis of size n as max(1, n).
        for term in formula.atoms(Max):
            if len(term.args) == 2 and term.args[0] == 1:
                inner = term.args[1]
                formula = formula.xreplace({term: inner if self.at_most(1, inner) else sympy.S.One})
        return normal(formula)
