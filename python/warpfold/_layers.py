"""The calls of linear layers, attention and transposes, from ONNX's or PyTorch's operands.

Each function gives the call, or the reason why there is none.
"""

import math
from collections.abc import Sequence

from warpfold._graph import FLOATS, FUSED, Call, Size, Value, product

NO_WEIGHT = "its second operand is not one matrix of a fixed size"


def linear(x: Value, weight: Value, bias: Value | None, y: Value, *, by_rows: bool) -> Call | str:
    """The weight's shape is (n, k). `by_rows` says whether k is contiguous in it, or n."""
    match weight.shape:
        case (int(n), int(k)) if x.shape and x.shape[-1] == k:
            pass
        case _:
            return NO_WEIGHT
    if not {x.dtype, weight.dtype} <= FLOATS.keys():
        return "its operands are not floats"
    layout = {} if by_rows or 1 in (n, k) else {"weight": f"{weight.dtype}:{n}x{k}:1,{n}"}
    rest = "the sum" if bias and bias.shape not in ((n,), (1, n)) else ""
    given = {"x": x, "weight": weight, "bias": None if rest else bias}
    return Call("linear", given, Value() if rest else y, dims={"n": n}, rest=rest, layout=layout)


def decode_attention(
    dtype: str,
    query: Sequence[Size],
    cache: Sequence[Size],
    mask: Value | None,
    scale: float | None,
    rest: str = "",
) -> Call | str:
    """`query` is (batch, heads, queries, width), and `cache` is the shape of keys and of values."""
    if len(query) != 4 or len(cache) != 4 or query[2] != 1:
        return FUSED
    (batch, heads, _, width), (_, shared, length, _) = query, cache
    if not (isinstance(heads, int) and isinstance(shared, int) and isinstance(width, int)):
        return "the count or the width of its heads varies"
    if shared < 1 or heads % shared or cache[0] != batch or cache[3] != width:
        return "its keys do not have the shape of a cache for its queries"
    if mask and (mask.shape is None or mask.shape[-3:-2] not in ((), (1,))):
        return "its mask may differ among the heads"
    # The operator divides by the root of the width itself.
    factor = 1.0 if scale is None else scale * math.sqrt(width)
    return Call(
        "decode_attention",
        {"q": Value(dtype=dtype, shape=(batch, heads, width)), "mask": mask and Value(dtype=dtype)},
        Value(),
        scalars={} if math.isclose(factor, 1, rel_tol=1e-6) else {"scale": factor},
        dims={"h": shared, "t": length},
        rest=rest,
    )


def transpose(x: Value, order: Sequence[int], y: Value) -> Call | str:
    """Axis a of y is axis `order[a]` of x. Neighbouring axes that move together count as one."""
    assert x.shape is not None
    rank = len(x.shape)
    first = next((a for a, source in enumerate(order) if a != source), None)
    if first is None:
        return "it moves no data"
    cut = order[first]
    if list(order[first:]) != [*range(cut, rank), *range(first, cut)]:
        return "it does not swap the last axes with those before them"
    sides = product(x.shape[first:cut]), product(x.shape[cut:])
    if 1 in sides:
        return "it moves no data"
    return Call("transpose", {"x": Value(x.name, x.dtype, (*x.shape[:first], *sides))}, y)
