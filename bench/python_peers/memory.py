"""Peers of the memory-bound cases."""

from __future__ import annotations

from collections.abc import Callable

import torch

from .common import Case, Peer, median_ms


def stored_places(case: Case, mask: torch.Tensor) -> torch.Tensor:
    """For each packed element, a random stored column of its row. Rows store equally many."""
    columns = mask.nonzero()[:, 2].int().reshape(mask.shape[0] * mask.shape[1], -1)
    shape = (len(columns), columns.shape[1] * case.block**2)
    blocks = columns.gather(1, torch.randint(columns.shape[1], shape, device="cuda"))
    places = blocks * case.block + torch.randint_like(blocks, case.block)
    return places.reshape(-1, case.block, case.block)


def blksprs_call(case: Case, operation: str) -> Callable[[], object]:
    from blksprs import ops

    mask, block = case.mask(), case.block
    x = case.normal(int(mask.sum()), block, block)
    tables: dict[str, object] = {}
    if operation == "pack":
        dense = case.normal(case.batch, case.rows, case.cols)
        return lambda: ops.to_sparse(dense, mask, block, layout_cache=tables)
    if operation == "softmax-bwd":
        y = ops.softmax(x.requires_grad_(), mask, block, layout_cache=tables)
        dy = torch.randn_like(x)
        return lambda: torch.autograd.grad(y, x, dy, retain_graph=True)
    if operation in ("gather", "scatter-sum"):
        index = stored_places(case, mask)
        indexed = ops.gather if operation == "gather" else ops.scatter_reduce
        return lambda: indexed(x, mask, 2, index, mask, block, layout_cache=tables)
    if operation in ("row-sum", "row-max"):
        reduce = ops.misc.row_wise_sum if operation == "row-sum" else ops.misc.row_wise_max
        return lambda: reduce(x, mask, block, flag_slice_only=True)
    unary = {"softmax": ops.softmax, "transpose": ops.transpose, "unpack": ops.to_dense}[operation]
    return lambda: unary(x, mask, block, layout_cache=tables)


OPERATIONS = (
    "softmax",
    "softmax-bwd",
    "row-sum",
    "row-max",
    "transpose",
    "pack",
    "unpack",
    "gather",
    "scatter-sum",
)


def peers(case: Case) -> dict[str, Peer]:
    operation = case.name.rsplit("-", 2)[0]
    # blksprs 2.5 has softmax for f32 alone.
    if operation not in OPERATIONS or (operation.startswith("softmax") and case.type != "f32"):
        return {}
    return {"blksprs": lambda case: median_ms(blksprs_call(case, operation))}
