"""PyTorch's BSR tensors, whose values are packed as bsk's are."""

import torch
from torch import Tensor

from ._layout import Layout
from ._library import Error
from ._sparse import Sparse


def from_bsr(tensor: Tensor) -> Sparse:
    """The same matrix or batch, on the same values if they are contiguous."""
    if tensor.layout != torch.sparse_bsr or tensor.dense_dim():
        raise Error(f"tensor is {tensor.layout}; it must be sparse_bsr, without dense dimensions")
    values, columns = tensor.values(), tensor.col_indices()
    # PyTorch starts each matrix of a batch at 0 again.
    lengths = tensor.crow_indices().diff().flatten()
    offsets = torch.nn.functional.pad(lengths.cumsum(0, dtype=columns.dtype), (1, 0))
    layout = Layout.from_bsr(offsets, columns.flatten(), tuple(values.shape[-2:]), tensor.shape)
    return Sparse(values.flatten(0, -3), layout)


def to_bsr(x: Sparse) -> Tensor:
    """One matrix of whole blocks as a BSR tensor, on the same values."""
    layout = x.pattern
    if not isinstance(layout, Layout) or x.is_transposed or len(x.shape) != 2:
        raise Error("x must be one matrix as it is stored, and have no topology")
    if any(extent % side for extent, side in zip(layout.shape, layout.block, strict=True)):
        raise Error(f"x is {layout.shape} in blocks of {layout.block}; BSR needs whole blocks")
    offsets, columns = (indices.to(x.values.device) for indices in layout.to_bsr())
    return torch.sparse_bsr_tensor(offsets, columns, x.values, layout.shape, check_invariants=True)
