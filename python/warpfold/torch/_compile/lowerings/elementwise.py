"""Element-wise operators, with PyTorch's promotion of types, and their gradients."""

import math
from collections.abc import Callable
from typing import Any

import sympy
import torch

from warpfold.torch._compile.arrays import Operand, Unsupported, View, arithmetic_type, where
from warpfold.torch._compile.lowerings.registry import Context, lowers, real, widen

Formula = Callable[..., View]


def _as_view(context: Context, x: Any, dtype: torch.dtype) -> View:
    return x.to(dtype) if isinstance(x, View) else context.graph.constant(x, dtype)


def arithmetic(names: str, *, integers: bool = False) -> Callable[[Formula], Formula]:
    """As in PyTorch, tensors are converted to the result's type and then widened. Python numbers
    are passed on as they are."""

    def register(formula: Formula) -> Formula:
        @lowers(names)
        def lowering(context: Context, *args: Any, **keywords: Any) -> View:
            dtype = context.result.dtype
            if dtype.itemsize == 1 or not (dtype.is_floating_point or integers):
                raise Unsupported(f"it computes in {dtype}")

            def convert(x: Any) -> Any:
                if isinstance(x, sympy.Expr):
                    return context.graph.constant(x, arithmetic_type(dtype))
                return widen(x.to(dtype)) if isinstance(x, View) else x

            return formula(*map(convert, args), **{k: convert(x) for k, x in keywords.items()})

        return formula

    return register


def _function(op: str) -> Formula:
    return lambda x, *others: x.graph.apply(op, x, *others)


for _name in ("exp", "log", "sqrt", "rsqrt", "tanh", "erf", "sin", "cos", "floor", "round"):
    arithmetic(_name)(_function(_name))
arithmetic("abs", integers=True)(_function("abs"))
arithmetic("neg", integers=True)(_function("negate"))
arithmetic("maximum clamp_min clamp_min.Tensor", integers=True)(_function("max"))
arithmetic("minimum clamp_max clamp_max.Tensor", integers=True)(_function("min"))
arithmetic("add.Tensor add.Scalar", integers=True)(lambda a, b, alpha=1: a + b * alpha)
arithmetic("sub.Tensor sub.Scalar", integers=True)(lambda a, b, alpha=1: a - b * alpha)
arithmetic("rsub.Tensor rsub.Scalar", integers=True)(lambda a, b, alpha=1: b - a * alpha)
arithmetic("mul.Tensor mul.Scalar", integers=True)(lambda a, b: a * b)
arithmetic("div.Tensor div.Scalar")(lambda a, b: a / b)
arithmetic("reciprocal")(lambda x: 1 / x)
arithmetic("ceil")(lambda x: -(-x).apply("floor"))
arithmetic("log2")(lambda x: x.apply("log") * (1 / math.log(2)))
arithmetic("log10")(lambda x: x.apply("log") * (1 / math.log(10)))
arithmetic("addcmul")(lambda x, a, b, value=1: x + a * value * b)
arithmetic("addcdiv")(lambda x, a, b, value=1: x + a * value / b)
arithmetic("relu", integers=True)(lambda x: x.apply("max", 0))
arithmetic("threshold")(lambda x, limit, value: where(x <= limit, value, x))
arithmetic("threshold_backward")(lambda dy, x, limit: where(x <= limit, 0, dy))
arithmetic("leaky_relu")(lambda x, slope=0.01: where(x > 0, x, x * slope))
arithmetic("leaky_relu_backward")(lambda dy, x, slope, _: where(x > 0, dy, dy * slope))
arithmetic("sigmoid_backward")(lambda dy, y: dy * (1 - y) * y)
arithmetic("tanh_backward")(lambda dy, y: dy * (1 - y * y))
arithmetic("silu")(lambda x: x / (1 + (-x).apply("exp")))
arithmetic("hardsigmoid")(lambda x: clamp(x + 3, 0, 6) / 6)
arithmetic("hardswish")(lambda x: x * clamp(x + 3, 0, 6) / 6)
arithmetic("hardtanh")(lambda x, low=-1, high=1: clamp(x, low, high))
arithmetic("mish")(lambda x: x * log1p(x.apply("exp")).apply("tanh"))
arithmetic("native_dropout_backward")(lambda dy, kept, scale: dy * kept * scale)


@arithmetic("clamp clamp.Tensor", integers=True)
def clamp(x: View, low: "Operand | None" = None, high: "Operand | None" = None) -> View:
    x = x if low is None else x.apply("max", low)
    return x if high is None else x.apply("min", high)


@arithmetic("sigmoid")
def sigmoid(x: View) -> View:
    return 1 / (1 + (-x).apply("exp"))


@arithmetic("silu_backward")
def silu_backward(dy: View, x: View) -> View:
    gate = sigmoid(x)
    return dy * gate * (1 + x * (1 - gate))


@arithmetic("log1p")
def log1p(x: View) -> View:
    # The quotient makes up for the rounding of 1 + x.
    near = 1 + x
    is_exact = near.apply("==", 1).apply("or", x.apply("==", math.inf))
    return where(is_exact, x, near.apply("log") * (x / (near - 1)))


@arithmetic("expm1")
def expm1(x: View) -> View:
    return (x * 0.5).apply("tanh") * (x.apply("exp") + 1)


@arithmetic("softplus")
def softplus(x: View, beta: float = 1, threshold: float = 20) -> View:
    return where(x * beta > threshold, x, log1p((x * beta).apply("exp")) / beta)


@arithmetic("elu")
def elu(x: View, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> View:
    return where(x > 0, x * scale, expm1(x * input_scale) * (alpha * scale))


_GELU_SLOPE, _GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715


def _gelu_gate(x: View, approximate: str) -> View:
    if approximate == "tanh":
        return ((x + x * x * x * _GELU_CUBIC) * _GELU_SLOPE).apply("tanh")
    return (x * math.sqrt(0.5)).apply("erf")


@arithmetic("gelu")
def gelu(x: View, approximate: str = "none") -> View:
    return x * 0.5 * (1 + _gelu_gate(x, approximate))


@arithmetic("gelu_backward")
def gelu_backward(dy: View, x: View, approximate: str = "none") -> View:
    gate = _gelu_gate(x, approximate)
    if approximate == "tanh":
        slope = (1 - gate * gate) * (1 + x * x * (3 * _GELU_CUBIC))
    else:
        slope = (x * x * -0.5).apply("exp")
    return dy * 0.5 * (1 + gate + x * slope * _GELU_SLOPE)


@arithmetic("pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar")
def power(base: Any, exponent: Any) -> View:
    if not isinstance(exponent, View) and abs(exponent) == 0.5:
        root: View = base.apply("sqrt" if exponent > 0 else "rsqrt")
        return root
    return (base if isinstance(base, View) else exponent).graph.apply("pow", base, exponent)


def _integer_division(op: str) -> Formula:
    def divide(x: View, divisor: Any) -> View:
        # PyTorch raises an error for a divisor of 0.
        if x.dtype.is_floating_point or not isinstance(divisor, int) or divisor <= 0:
            raise Unsupported("it is not an integer divided by a positive constant")
        return x.apply(op, divisor)

    return divide


arithmetic("floor_divide", integers=True)(_integer_division("//"))
arithmetic("remainder.Scalar", integers=True)(_integer_division("%"))


def _comparison(op: str, swapped: bool) -> Formula:
    def compare(context: Context, a: View, b: Any) -> View:
        def stand_in(x: Any) -> Any:
            if isinstance(x, View):
                return torch.empty((1,) * min(x.rank, 1), dtype=x.dtype, device="meta")
            return 1 if isinstance(x, sympy.Expr) else x

        dtype = torch.result_type(stand_in(a), stand_in(b))
        pair = [widen(_as_view(context, x, dtype)) for x in (a, b)]
        return context.graph.apply(op, *(pair[::-1] if swapped else pair))

    return compare


for _name, _op in {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": "<", "ge": "<="}.items():
    lowers(f"{_name}.Tensor {_name}.Scalar")(_comparison(_op, swapped=_name[0] == "g"))


def _logic(logical: str, bitwise: str) -> Formula:
    def combine(context: Context, a: View, b: Any) -> View:
        dtype = context.result.dtype
        a, b = (widen(_as_view(context, x, dtype)) for x in (a, b))
        return a.apply(logical if dtype == torch.bool else bitwise, b)

    return combine


for _name, _ops in {"and": ("and", "&"), "or": ("or", "|"), "xor": ("!=", "^")}.items():
    lowers(f"logical_{_name} bitwise_{_name}.Tensor bitwise_{_name}.Scalar")(_logic(*_ops))


@lowers("logical_not bitwise_not")
def invert(context: Context, x: View) -> View:
    return x.to(torch.bool).apply("not") if context.result.dtype == torch.bool else -1 - widen(x)


@lowers("isnan")
def isnan(context: Context, x: View) -> View:
    return real(x).apply("!=", real(x))


@lowers("isinf")
def isinf(context: Context, x: View) -> View:
    return real(x).apply("abs").apply("==", math.inf)


@lowers("where.self")
def choose(context: Context, condition: View, a: Any, b: Any) -> View:
    a, b = (_as_view(context, x, context.result.dtype) for x in (a, b))
    return where(condition.to(torch.bool), a, b)


@lowers("masked_fill.Scalar masked_fill.Tensor")
def masked_fill(context: Context, x: View, mask: View, value: Any) -> View:
    return choose(context, mask, value, x)


def _triangle(is_lower: bool) -> Formula:
    def keep(context: Context, x: View, diagonal: Any = 0) -> View:
        row, column = (context.graph.positions(size) for size in x.shape[-2:])
        edge = row.arrange(0, None) + context.graph.constant(diagonal, torch.int64)
        return where(column <= edge if is_lower else column >= edge, x, 0)

    return keep


lowers("tril")(_triangle(is_lower=True))
lowers("triu")(_triangle(is_lower=False))
