"""The peer of the 2:4 cases."""

from __future__ import annotations

from functools import partial

import torch

from .common import TYPES, Case, Peer, median_ms

OUTPUT_TYPES = {"i8": torch.int32, "e4m3": torch.bfloat16}


def cusparselt(case: Case) -> float:
    """cuSPARSELt through PyTorch, at the algorithm and split-K that its own search finds."""

    def normal(rows: int, cols: int) -> torch.Tensor:
        return torch.randn(rows, cols, device="cuda") * (32 if case.type == "i8" else 1)

    groups = normal(case.rows, case.cols).view(-1, 4)
    groups.scatter_(1, groups.abs().topk(2, largest=False).indices, 0)
    packed = torch._cslt_compress(groups.view(case.rows, case.cols).to(TYPES[case.type]))
    dense = normal(case.n, case.cols).to(TYPES[case.type]).t()
    out_type = OUTPUT_TYPES.get(case.type)
    multiply = partial(torch._cslt_sparse_mm, packed, dense, out_dtype=out_type)

    algorithm, split_k, mode, _ = torch._C._cusparselt.mm_search(
        packed, dense, None, None, out_type, False
    )
    searched = partial(multiply, alg_id=algorithm, split_k=split_k, split_k_mode=mode)
    return min(median_ms(multiply), median_ms(searched))


def peers(case: Case) -> dict[str, Peer]:
    plain = case.name.startswith("s24-") and not case.block
    return {"cusparselt": cusparselt} if plain else {}
