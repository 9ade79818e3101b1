"""The launch shapes that the Triton peer is tuned over."""

import math
from dataclasses import dataclass
from functools import partial

import torch
import triton_kernels as kernels
import triton_layers
from operators import EPS, Function, Tensors
from torch import Tensor
from triton import cdiv, next_power_of_2
from workloads import Workload

# Warps, and elements to a thread.
RESIDENT_TILES = [(1, 32), (2, 16), (4, 8), (4, 16), (4, 32), (8, 32), (16, 32), (16, 64), (32, 32)]
STREAMED_TILES = [(4, 8), (8, 16), (16, 16), (32, 16)]
FOLDS = ("sum", "argmax")


@dataclass(frozen=True)
class View:
    """The input as the kernels see it. The columns of a strided view lie `rows` apart."""

    batch: int
    rows: int
    columns: int
    strided: bool
    kept_shape: tuple[int, ...]


@dataclass(frozen=True)
class Tile:
    warps: int
    rows: int
    block: int
    splits: int = 1


def view_of(workload: Workload) -> View:
    shape = workload.shape
    if workload.axis == "all":
        return View(1, 1, math.prod(shape), False, ())
    axis = workload.axis % len(shape)
    outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    kept = shape[:axis] + shape[axis + 1 :]
    if inner == 1:
        return View(1, outer, shape[axis], False, kept)
    return View(outer, inner, shape[axis], True, kept)


def grid(view: View, tile: Tile) -> tuple[int, int, int]:
    return cdiv(view.rows, tile.rows), view.batch, tile.splits


def constants(op: str, view: View, tile: Tile, looped: bool = True) -> dict[str, object]:
    span = cdiv(view.columns, tile.splits * tile.block) * tile.block
    return {
        "OP": op,
        "M": view.rows,
        "N": view.columns,
        "STRIDED": view.strided,
        "ROWS": tile.rows,
        "BLOCK": tile.block,
        "num_warps": tile.warps,
        **({"SPAN": span, "SPLITS": tile.splits} if looped else {}),
    }


def normalize(op: str, view: View, tile: Tile, x: Tensor, *others: Tensor) -> Tensors:
    outputs = tuple(torch.empty_like(x) for _ in range(2 if op == "add_rms_norm" else 1))
    # An input that the operator lacks is never read, so x stands in for it.
    operands = (*others, x) if op == "add_rms_norm" else (x, *others, x, x)[:3]
    tensors = (x, *operands, outputs[0], outputs[-1])
    programs = grid(view, tile)
    if tile.block >= view.columns:
        kernels.resident_rows[programs](*tensors, EPS=EPS, **constants(op, view, tile, False))
        return outputs
    partials = x.new_empty(2 * tile.rows * math.prod(programs), dtype=torch.float32)
    for gather, apply in [(True, True)] if tile.splits == 1 else [(True, False), (False, True)]:
        kernels.streamed_rows[programs](
            *tensors, partials, EPS=EPS, GATHER=gather, APPLY=apply, **constants(op, view, tile)
        )
    return outputs


def fold(op: str, view: View, tile: Tile, x: Tensor) -> Tensors:
    y = x.new_empty(view.kept_shape, dtype=x.dtype if op == "sum" else torch.int64)
    if tile.splits > 1:
        partials = x.new_empty(
            tile.splits * y.numel(), dtype=torch.float32 if op == "sum" else torch.int64
        )
        kernels.fold_rows[grid(view, tile)](x, partials, **constants(op, view, tile))
        x, op = partials, "sum" if op == "sum" else "keys"
        view = View(view.batch, view.rows, tile.splits, True, view.kept_shape)
        tile = Tile(4, min(next_power_of_2(view.rows), max(1, 1024 // tile.splits)), tile.splits)
    kernels.fold_rows[grid(view, tile)](x, y, **constants(op, view, tile))
    return (y,)


def tiles(op: str, view: View) -> list[Tile]:
    width = next_power_of_2(view.columns)
    found = [
        Tile(warps, 32 * warps * each // width, width)
        for warps, each in RESIDENT_TILES
        if 32 * warps * each >= width
    ]
    # Its variance is taken about the mean, which needs the row at hand.
    if op == "layer_norm":
        return found
    for warps, each in STREAMED_TILES:
        rows = min(64, next_power_of_2(view.rows)) if view.strided else 1
        block = 32 * warps * each // rows
        if block >= width:
            continue
        # Rows are split until there are enough programs to fill a large GPU.
        wanted = next_power_of_2(cdiv(1024, view.batch * cdiv(view.rows, rows)))
        for splits in {1 if wanted <= 64 else wanted, max(1, wanted // 4), wanted}:
            found.append(Tile(warps, rows, block, min(splits, width // block)))
    return list(dict.fromkeys(found))


def cross_entropy(warps: int, each: int, x: Tensor, label: Tensor) -> Tensors:
    rows, columns = x.shape
    y = x.new_empty(rows)
    kernels.cross_entropy[(rows,)](x, label, y, N=columns, BLOCK=32 * warps * each, num_warps=warps)
    return (y,)


def gather_constants(warps: int, each: int, features: int) -> dict[str, int]:
    block = next_power_of_2(features)
    rows = max(1, 32 * warps * each // block)
    return {"K": features, "ROWS": rows, "BLOCK": block, "num_warps": warps}


def sddmm(warps: int, each: int, row: Tensor, col: Tensor, u: Tensor, v: Tensor) -> Tensors:
    y = u.new_empty(len(row), u.shape[1])
    tile = gather_constants(warps, each, u.shape[2])
    programs = cdiv(y.numel(), tile["ROWS"])
    kernels.sddmm[(programs,)](row, col, u, v, y, E=len(row), H=u.shape[1], **tile)
    return (y,)


def spmm(warps: int, each: int, offsets: Tensor, col: Tensor, x: Tensor) -> Tensors:
    y = x.new_empty(len(offsets) - 1, x.shape[1])
    kernels.spmm[(len(y),)](offsets, col, x, y, **gather_constants(warps, each, x.shape[1]))
    return (y,)


OWN_KERNELS: dict[str, tuple[Function, list[tuple[int, int]]]] = {
    "cross_entropy": (cross_entropy, STREAMED_TILES),
    "sddmm": (sddmm, [(1, 16), (4, 4), (4, 8), (4, 16), (8, 32)]),
    "spmm": (spmm, [(1, 4), (1, 8), (1, 16), (2, 8), (4, 8)]),
}


def variants(workload: Workload) -> dict[str, Function]:
    if workload.is_layer:
        return triton_layers.variants(workload)
    if workload.op in OWN_KERNELS:
        launch, shapes = OWN_KERNELS[workload.op]
        return {
            f"warps={warps},each={each}": partial(launch, warps, each) for warps, each in shapes
        }
    view = view_of(workload)
    run = fold if workload.op in FOLDS else normalize
    return {
        f"warps={t.warps},rows={t.rows},block={t.block},splits={t.splits}": partial(
            run, workload.op, view, t
        )
        for t in tiles(workload.op, view)
    }


def copy(block: int, x: Tensor) -> Tensors:
    y = torch.empty_like(x)
    kernels.copy[(cdiv(x.numel(), block),)](x, y, N=x.numel(), BLOCK=block)
    return (y,)


def copy_variants() -> dict[str, Function]:
    return {f"kernel,block={block}": partial(copy, block) for block in (512, 2048)}
