"""Block-sparse kernels as PyTorch operators. docs/pytorch.md is the manual."""

from . import distributed
from ._attention import attention, merge_attention
from ._block_mask import from_block_mask
from ._bsr import from_bsr, to_bsr
from ._experts import combine, experts, route
from ._gather import gather, scatter
from ._grouped import grouped_linear, quantise
from ._launch import clear_plans, plan_count
from ._layout import Layout
from ._library import Error, ffi, lib
from ._matmul import linear, matmul
from ._move import pack, transpose, unpack
from ._rows import row_max, row_sum, softmax
from ._sparse import Sparse, TwoFour
from ._sparse_linear import SparseLinear
from ._summary import block_means, block_norms
from ._topology import Topology
from ._two_four import compress, decompress, prune_two_four

__all__ = [
    "Error",
    "Layout",
    "Sparse",
    "SparseLinear",
    "Topology",
    "TwoFour",
    "attention",
    "block_means",
    "block_norms",
    "clear_plans",
    "combine",
    "compress",
    "decompress",
    "distributed",
    "experts",
    "ffi",
    "from_block_mask",
    "from_bsr",
    "gather",
    "grouped_linear",
    "lib",
    "linear",
    "matmul",
    "merge_attention",
    "pack",
    "plan_count",
    "prune_two_four",
    "quantise",
    "route",
    "row_max",
    "row_sum",
    "scatter",
    "softmax",
    "to_bsr",
    "transpose",
    "unpack",
]
__version__: str = ffi.string(lib.bsk_version()).decode()
