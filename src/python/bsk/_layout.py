"""Layouts: which blocks of a matrix exist."""

from __future__ import annotations

import hashlib
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ._library import Error, check, context, create, element_type, ffi, lib, struct

Block = int | tuple[int, int]

_by_name: weakref.WeakValueDictionary[str, Layout] = weakref.WeakValueDictionary()
_naming = threading.Lock()


def levels(batch: Sequence[int]) -> tuple[int, int]:
    """The library's batch and heads, from the dimensions before a matrix's own."""
    if len(batch) > 2:
        raise Error(f"a batch has the shape {tuple(batch)}; it may have two dimensions at most")
    first, second, *_ = *batch, 1, 1
    return first, second


def _sides(block: Block) -> tuple[int, int]:
    return (block, block) if isinstance(block, int) else block


def _grid(shape: Sequence[int], block: Block) -> Any:
    if len(shape) < 2:
        raise Error(f"shape is {tuple(shape)}; it must end in rows and columns")
    one = lib.bsk_grid_rectangular(*shape[-2:], *_sides(block))
    return lib.bsk_grid_batched(one, *levels(shape[:-2]))


def _mask_shape(shape: Sequence[int], block: Block) -> tuple[int, ...]:
    height, width = _sides(block)
    if min(height, width) < 1:
        raise Error(f"block is {block}; it must be positive")
    return (*shape[:-2], -(-shape[-2] // height), -(-shape[-1] // width))


def _kept_blocks(density: float, row_blocks: int) -> int:
    if not 0 <= density <= 1:
        raise Error(f"density is {density}; it must lie between 0 and 1")
    kept = int(density * row_blocks + 0.5)  # as bsk_layout_random does; round() takes ties to even
    if density and row_blocks and not kept:
        raise Error(
            f"density is {density}, which keeps none of a row's {row_blocks} blocks; raise it, or "
            "take smaller blocks"
        )
    return kept


def _pointer(tensor: Tensor) -> Any:
    return ffi.cast("void *", tensor.data_ptr())


class Layout:
    """Which blocks of a matrix, or of a batch of matrices, exist. It never changes.

    A shape is (rows, cols), (batch, rows, cols) or (batch, heads, rows, cols), in elements. A block
    is one side of a square, or for attention (queries, keys). Equal layouts are one object.
    """

    shape: tuple[int, ...]
    block: tuple[int, int]
    blocks: int  # that packed values have room for
    is_dynamic: bool
    # Operators take the name, since a schema has no room for an object. It is a digest of the
    # content, so that it means the same in a compiled graph that another process cached.
    name: str
    handle: Any
    transposed: Layout | None = None  # kept for bsk.transpose
    _limits: tuple[int, int, bool] | None

    def __init__(self) -> None:
        raise TypeError("build a Layout with one of its class methods, such as from_mask")

    @classmethod
    def _build(
        cls, rank: int, function: Any, *args: Any, limits: tuple[int, int, bool] | None = None
    ) -> Layout:
        self = object.__new__(cls)
        self.handle = create(function, lib.bsk_layout_destroy, *args)
        grid = lib.bsk_layout_grid(self.handle)
        self.shape = (*(grid.batch, grid.heads)[: rank - 2], grid.rows, grid.cols)
        self.block = (grid.block_height or grid.block, grid.block)
        self.blocks = lib.bsk_layout_capacity(self.handle)
        self.is_dynamic, self._limits = limits is not None, limits
        digest = hashlib.blake2b(repr((self.shape, self.block, limits)).encode(), digest_size=16)
        for indices in () if self.is_dynamic else self.to_bsr():
            digest.update(ffi.buffer(_pointer(indices), indices.nbytes))
        self.name = digest.hexdigest()
        with _naming:
            return _by_name.setdefault(self.name, self)

    @staticmethod
    def named(name: str) -> Layout:
        layout = _by_name.get(name)
        if layout is None:
            raise Error(f"no layout is named {name}; keep the Layout while its name is in use")
        return layout

    @classmethod
    def from_mask(cls, mask: Tensor, block: Block, shape: Sequence[int] | None = None) -> Layout:
        """From a truth value for each block. Give `shape` if the edge blocks are not whole."""
        if mask.ndim < 2:
            raise Error(f"mask has the shape {tuple(mask.shape)}; it needs rows and columns")
        if shape is None:
            height, width = _sides(block)
            shape = (*mask.shape[:-2], mask.shape[-2] * height, mask.shape[-1] * width)
        grid, expected = _grid(shape, block), _mask_shape(shape, block)
        if mask.shape != expected:
            raise Error(f"mask has the shape {tuple(mask.shape)}; it must have {expected}")
        host = mask.to("cpu", torch.bool).contiguous()
        return cls._build(len(shape), lib.bsk_layout_from_mask, grid, _pointer(host))

    @classmethod
    def from_bsr(
        cls, row_offsets: Tensor, columns: Tensor, block: Block, shape: Sequence[int]
    ) -> Layout:
        """From block compressed sparse rows, whose offsets run through all patterns in turn."""
        grid = _grid(shape, block)
        expected = grid.batch * grid.heads * _mask_shape(shape, block)[-2] + 1
        if row_offsets.shape != (expected,) or row_offsets.dtype != columns.dtype:
            raise Error(
                f"row_offsets is {row_offsets.dtype} of shape {tuple(row_offsets.shape)}; it must "
                f"be {columns.dtype} like the columns, of shape ({expected},)"
            )
        row_offsets, columns = row_offsets.cpu().contiguous(), columns.cpu().contiguous()
        fields = {
            "row_offsets": _pointer(row_offsets),
            "columns": _pointer(columns),
            "blocks": columns.numel(),
            "index_type": element_type(columns.dtype),
        }
        return cls._build(len(shape), lib.bsk_layout_from_bsr, grid, struct("bsk_bsr *", fields))

    @classmethod
    def from_values(cls, dense: Tensor, block: int, density: float | None = None) -> Layout:
        """The blocks that are not zero; with `density`, that share of each block row by norm."""
        grid, dense = _grid(dense.shape, block), dense.detach().contiguous()
        dense = dense.clone() if dense.data_ptr() % 16 else dense
        matrix = lib.bsk_dense(grid.rows, grid.cols, element_type(dense.dtype))
        fields = {
            "operand": lib.bsk_batched(matrix, grid.batch, grid.heads),
            "values": _pointer(dense),
            "block": block,
        }
        if density is not None:
            fields["selection"] = lib.BSK_KEEP_LARGEST_PER_ROW
            fields["count"] = _kept_blocks(density, _mask_shape(dense.shape, block)[-1])
        stream = torch.cuda.current_stream(dense.device).cuda_stream if dense.is_cuda else 0
        args = context(dense.device), struct("bsk_survey *", fields), ffi.cast("bsk_stream", stream)
        return cls._build(dense.ndim, lib.bsk_layout_from_values, *args)

    @classmethod
    def full(cls, shape: Sequence[int], block: Block) -> Layout:
        return cls._build(len(shape), lib.bsk_layout_full, _grid(shape, block))

    @classmethod
    def random(cls, shape: Sequence[int], block: Block, density: float, seed: int = 0) -> Layout:
        """That share of each block row, at random columns."""
        return cls._build(len(shape), lib.bsk_layout_random, _grid(shape, block), density, seed)

    @classmethod
    def causal(cls, shape: Sequence[int], block: Block, bottom_right: bool = False) -> Layout:
        return cls._build(len(shape), lib.bsk_layout_causal, _grid(shape, block), bottom_right)

    @classmethod
    def window(
        cls,
        shape: Sequence[int],
        block: Block,
        window: int,
        causal: bool = False,
        bottom_right: bool = False,
    ) -> Layout:
        """A query sees the keys that are less than `window` from its own."""
        grid = _grid(shape, block)
        return cls._build(len(shape), lib.bsk_layout_window, grid, window, causal, bottom_right)

    @classmethod
    def global_tokens(cls, shape: Sequence[int], block: Block, tokens: Sequence[int]) -> Layout:
        """The listed tokens see every key, and every query sees them."""
        grid = _grid(shape, block)
        return cls._build(len(shape), lib.bsk_layout_global, grid, list(tokens), len(tokens))

    @classmethod
    def documents(cls, shape: Sequence[int], block: Block, lengths: Sequence[int]) -> Layout:
        """Documents follow one another, and a token sees the blocks of its own."""
        grid = _grid(shape, block)
        return cls._build(len(shape), lib.bsk_layout_documents, grid, list(lengths), len(lengths))

    @classmethod
    def dynamic(
        cls,
        shape: Sequence[int],
        block: Block,
        row_blocks: int = 0,
        pattern_blocks: int = 0,
        rows_only: bool = False,
    ) -> Layout:
        """A capacity without blocks, for a Topology to fill. A limit of 0 is no limit.

        With `rows_only` a topology is quicker to build, but serves no backward pass.
        """
        limits = (row_blocks, pattern_blocks, rows_only)
        fields = dict(zip(("row_blocks", "pattern_blocks", "traversal"), limits, strict=True))
        args = _grid(shape, block), struct("bsk_capacity *", fields)
        return cls._build(len(shape), lib.bsk_layout_dynamic, *args, limits=limits)

    def transpose(self) -> Layout:
        return self._build(len(self.shape), lib.bsk_layout_transpose, self.handle)

    def _combine(self, function: Any, other: Layout) -> Layout:
        rank = max(len(self.shape), len(other.shape))
        return self._build(rank, function, self.handle, other.handle)

    def __or__(self, other: Layout) -> Layout:
        return self._combine(lib.bsk_layout_union, other)

    def __and__(self, other: Layout) -> Layout:
        return self._combine(lib.bsk_layout_intersection, other)

    def __matmul__(self, other: Layout) -> Layout:
        """The blocks of the product that a pair of stored blocks contributes to."""
        return self._combine(lib.bsk_layout_product, other)

    @property
    def mask_shape(self) -> tuple[int, ...]:
        return _mask_shape(self.shape, self.block)

    def to_mask(self) -> Tensor:
        mask = torch.empty(self.mask_shape, dtype=torch.bool, device="cpu")
        check(lib.bsk_layout_to_mask(self.handle, _pointer(mask)))
        return mask

    def to_bsr(self) -> tuple[Tensor, Tensor]:
        """The row offsets and the columns that from_bsr takes."""
        rows = torch.Size(self.mask_shape[:-1]).numel()
        offsets, columns = (
            torch.empty(count, dtype=torch.int32, device="cpu") for count in (rows + 1, self.blocks)
        )
        pointers = _pointer(offsets), _pointer(columns)
        check(lib.bsk_layout_to_bsr(self.handle, lib.BSK_I32, 0, *pointers))
        return offsets, columns

    def __reduce__(self) -> tuple[Any, ...]:
        if self._limits:
            return Layout.dynamic, (self.shape, self.block, *self._limits)
        return Layout.from_bsr, (*self.to_bsr(), self.block, self.shape)

    def __repr__(self) -> str:
        count = "capacity" if self.is_dynamic else "blocks"
        return f"Layout(shape={self.shape}, block={self.block}, {count}={self.blocks})"
