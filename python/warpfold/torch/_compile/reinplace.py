"""AOTAutograd turns a write to part of an input, such as one entry of a cache, into a changed copy
of the whole input and a copy back. This restores the write."""

from typing import Any

import torch
from torch import fx

aten = torch.ops.aten
# Marks a write whose target has no other reader, so that no earlier value depends on it.
EXCLUSIVE = "warpfold_exclusive"

_IN_PLACE = {
    aten.index_copy.default: aten.index_copy_.default,
    aten.index_put.default: aten.index_put_.default,
}
_PARTS: dict[object, Any] = {
    aten.slice_scatter.default: aten.slice.Tensor,
    aten.select_scatter.default: aten.select.int,
}


def storages(node: fx.Node) -> set[int]:
    values = node.meta.get("val")
    values = values if isinstance(values, list | tuple) else [values]
    dense = (x for x in values if isinstance(x, torch.Tensor) and x.layout == torch.strided)
    return {x.untyped_storage()._cdata for x in dense}


def _may_be_returned(node: fx.Node) -> bool:
    """Whether the graph's caller may get a view of the node, which a later call would change."""
    for user in node.users:
        is_alias = getattr(user.target, "is_view", True) or storages(user) & storages(node)
        if user.op == "output" or (is_alias and _may_be_returned(user)):
            return True
    return False


def _only_gives_layout(node: fx.Node) -> bool:
    """`part.copy_(x)` becomes `copy(part, x)`, which does not read the part."""
    return node.target in _PARTS.values() and all(
        user.target is aten.copy.default and user.args[1] is not node for user in node.users
    )


def reinplace(module: fx.GraphModule) -> None:
    graph = module.graph
    for back in graph.find_nodes(op="call_function", target=aten.copy_.default):
        target: Any = back.args[0]
        changed: Any = back.args[1]
        if target.op != "placeholder" or changed.target not in _IN_PLACE.keys() | _PARTS.keys():
            continue
        readers = [user for user in target.users if user not in (back, changed)]
        uses: list[fx.Node] = []
        fx.map_arg((changed.args, changed.kwargs), uses.append)
        if (
            changed.args[0] is not target
            or uses.count(target) > 1
            or any(each in readers for each in uses)
            or not all(map(_only_gives_layout, readers))
            or back.users
            or _may_be_returned(changed)
            or _layout(changed) != _layout(target)
        ):
            continue
        graph.erase_node(back)
        if changed.target in _IN_PLACE:
            changed.target = _IN_PLACE[changed.target]
            changed.meta[EXCLUSIVE] = True
        else:
            _write_part(graph, changed, target)
            for reader in readers:
                for unused in [*reader.users, reader]:
                    if not unused.users:
                        graph.erase_node(unused)
    module.recompile()


def _layout(node: fx.Node) -> str:
    value = node.meta["val"]
    return str((value.shape, value.stride(), value.storage_offset()))


def _write_part(graph: fx.Graph, changed: fx.Node, target: fx.Node) -> None:
    source: Any
    _, source, *where = changed.args
    select = _PARTS[changed.target]
    value = target.meta["val"]
    with value.fake_mode:
        args, keywords = fx.map_arg((where, changed.kwargs), lambda node: node.meta["val"])
        example = select(value, *args, **keywords)
    if source.target is aten.copy.default and source.meta["val"].dtype == value.dtype:
        source = source.args[1]
    with graph.inserting_before(changed):
        part = graph.call_function(select, (target, *where), changed.kwargs)
        write = graph.call_function(aten.copy_.default, (part, source))
    part.meta["val"] = write.meta["val"] = example
    write.meta[EXCLUSIVE] = True
    changed.replace_all_uses_with(target)
    graph.erase_node(changed)
