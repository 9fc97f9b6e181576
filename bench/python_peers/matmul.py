"""Peers of the matmul cases."""

from __future__ import annotations

import torch

from .common import Case, Peer, median_ms


def padded(case: Case, extent: int) -> int:
    return -(-extent // case.block) * case.block


def torch_bsr(case: Case) -> float:
    """PyTorch's Triton kernel, at the best of the settings that its own tuner tends to find."""
    from torch.sparse._triton_ops import bsr_dense_addmm

    mask = case.mask()[0].to_sparse_csr()
    rows, cols = padded(case, case.rows), padded(case, case.cols)
    values = case.normal(mask.col_indices().numel(), case.block, case.block)
    sparse = torch.sparse_bsr_tensor(mask.crow_indices(), mask.col_indices(), values, (rows, cols))
    dense, out = case.normal(cols, case.n), case.normal(rows, case.n)

    def time_with(columns: int, stages: int, warps: int) -> float:
        meta = {
            "SPLIT_N": max(case.n // columns, 1),
            "GROUP_SIZE_ROW": 4,
            "num_stages": stages,
            "num_warps": warps,
        }
        return median_ms(
            lambda: bsr_dense_addmm(
                out, sparse, dense, beta=0, out=out, meta=meta, skip_checks=True
            )
        )

    return min(time_with(*setting) for setting in ((128, 3, 4), (256, 3, 4), (128, 1, 4)))


def torch_grouped(case: Case) -> float:
    """One dense product per expert, whose tokens the block-diagonal pattern gives."""
    mask = case.mask()[0]
    first_columns = mask.int().argmax(dim=1)
    ends = (first_columns.unique(return_counts=True)[1] * case.block).cumsum(0).int()
    width = int(mask[0].sum()) * case.block
    inner, outer = (case.n, width) if case.name == "moe-up" else (width, case.n)
    tokens = case.normal(case.rows, inner)
    weights = case.normal(len(ends), outer, inner).transpose(1, 2)
    return median_ms(lambda: torch._grouped_mm(tokens, weights, offs=ends))


def blksprs_product(case: Case) -> float:
    """blksprs knows only sparse operands, so a dense one is a full layout."""
    import blksprs

    def full(rows: int, cols: int) -> torch.Tensor:
        shape = (case.batch, padded(case, rows) // case.block, padded(case, cols) // case.block)
        return torch.ones(shape, dtype=torch.bool, device="cuda")

    mask, product = case.mask(), case.name.split("-")[0]
    if product in ("sdd", "scores"):
        layouts = full(case.rows, case.n), full(case.n, case.cols), mask
    elif product == "dds":
        layouts = full(case.n, case.cols), mask.mT.contiguous(), full(case.n, case.rows)
    elif product == "sss":
        other = case.mask("-b")
        layouts = mask, other, (mask.float() @ other.float()) > 0
    else:
        layouts = mask, full(case.cols, case.n), full(case.rows, case.n)
    a, b = (case.normal(int(layout.sum()), case.block, case.block) for layout in layouts[:2])
    tables: dict[str, object] = {}
    return median_ms(
        lambda: blksprs.ops.matmul(a, layouts[0], b, layouts[1], layouts[2], case.block, tables)
    )


def peers(case: Case) -> dict[str, Peer]:
    product = case.name.split("-")[0]
    if product in ("dsd", "file", "skewed", "decode"):
        return {"torch-bsr": torch_bsr}
    if product == "moe":
        return {"torch-grouped-mm": torch_grouped}
    if product in ("dds", "sdd", "scores", "sss", "tf32"):
        return {"blksprs": blksprs_product}
    return {}
