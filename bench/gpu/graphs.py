"""A workload's graph, and PyTorch's ways to compute on it. What follows from the graph alone is
prepared once, outside the timing."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Graph:
    nodes: int
    row: Tensor
    col: Tensor
    offsets: Tensor


def offsets_of(row: Tensor, rows: int) -> Tensor:
    return functional.pad(torch.bincount(row, minlength=rows).cumsum(0), (1, 0))


@cache
def read(path: Path) -> Graph:
    """The edges must be sorted, so that one order serves as both COO and CSR."""
    words = path.read_text(encoding="utf-8-sig").split()
    if not words or len(words) % 2 or not all(word.isdecimal() for word in words):
        raise SystemExit(f"{path}: each line must hold a row and a column, and nothing else")
    row, col = torch.tensor([int(word) for word in words]).view(-1, 2).T.contiguous()
    if (row.diff() < 0).any():
        raise SystemExit(f"{path}: the edges must be sorted by row; 'sort -n' does that")
    nodes = int(max(row.max(), col.max())) + 1
    return Graph(nodes, row, col, offsets_of(row, nodes))


def spmm_by_scatter(
    offsets: Tensor, col: Tensor, x: Tensor, row: Tensor | None = None
) -> tuple[Tensor]:
    if row is None:
        row = torch.repeat_interleave(offsets.diff(), output_size=len(col))
    return (x.new_zeros(len(offsets) - 1, x.shape[1]).index_add_(0, row, x[col]),)


def sparse_sddmm(
    graph: Graph, heads: int, dtype: torch.dtype, device: str
) -> Callable[..., tuple[Tensor]]:
    """Each head of a node is a row of one matrix, so the features are used where they lie."""
    size = graph.nodes * heads
    row, col = ((t[:, None] * heads + torch.arange(heads)).ravel() for t in (graph.row, graph.col))
    order = row.argsort(stable=True)
    values = torch.zeros(len(row), dtype=dtype)
    pattern = torch.sparse_csr_tensor(
        offsets_of(row, size).int(), col[order].int(), values, (size, size), check_invariants=False
    ).to(device)
    back = order.argsort().int().to(device)

    def sddmm(_row: Tensor, _col: Tensor, u: Tensor, v: Tensor) -> tuple[Tensor]:
        dots = torch.sparse.sampled_addmm(pattern, u.view(size, -1), v.view(size, -1).T, beta=0)
        return (dots.values().index_select(0, back).view(-1, heads),)

    return sddmm


def variants(
    op: str, path: Path, features: tuple[int, ...], dtype: torch.dtype, device: str
) -> dict[str, Callable[..., tuple[Tensor, ...]]]:
    graph = read(path)
    if op == "sddmm":
        return {"sparse.sampled_addmm": sparse_sddmm(graph, features[0], dtype, device)}
    ones = torch.ones(len(graph.col), dtype=dtype)
    matrix = torch.sparse_csr_tensor(
        graph.offsets.int(), graph.col.int(), ones, (graph.nodes,) * 2, check_invariants=False
    ).to(device)
    found: dict[str, Callable[..., tuple[Tensor, ...]]] = {
        "sparse.mm": lambda offsets, col, x: (matrix @ x,),
        "embedding_bag": lambda offsets, col, x: (
            functional.embedding_bag(col, x, offsets, mode="sum", include_last_offset=True),
        ),
    }
    if device == "cpu":
        found["sparse.mm, reduce"] = lambda offsets, col, x: (torch.sparse.mm(matrix, x, "sum"),)
    return found
